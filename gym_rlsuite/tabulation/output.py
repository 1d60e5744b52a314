"""Stand-ins that keep an env's prints and writes from reaching the terminal and the disk."""

import builtins
import io
import os
import sys
from collections.abc import Callable
from typing import Any, Protocol

from gym_rlsuite.tabulation.source import is_called_by_env

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR


class Files(Protocol):
    def note_file(self, path: str, is_written: bool) -> None: ...


def _open(files: Files, real: Any, file: Any, mode: str = "r", *more: Any, **options: Any) -> Any:
    if not isinstance(file, int) and is_called_by_env():
        files.note_file(os.path.abspath(file), is_written := bool(set(mode) & set("wxa+")))  # noqa: PTH100
        if is_written:
            file, mode = os.devnull, mode.replace("x", "w")
    return real(file, mode, *more, **options)


def _os_open(files: Files, real: Any, path: Any, flags: int, *more: Any, **options: Any) -> Any:
    if flags & _WRITING_FLAGS and is_called_by_env():
        files.note_file(os.path.abspath(path), True)  # noqa: PTH100
        return real(os.devnull, os.O_RDWR)
    return real(path, flags, *more, **options)


def _skipped(files: Files, real: Any, *arguments: Any, **options: Any) -> Any:
    if not is_called_by_env():
        return real(*arguments, **options)
    for path in arguments:
        if isinstance(path, str | os.PathLike):
            files.note_file(os.path.abspath(path), True)  # noqa: PTH100
    return None


def _print(_: Files, real: Any, *values: Any, file: Any = None, **options: Any) -> None:
    if isinstance(file, io.StringIO) and file not in (sys.stdout, sys.stderr):
        real(*values, file=file, **options)


def swallowed(_: Files, real: Any, text: Any) -> int:
    return 0


_CHANGES = ("remove", "unlink", "rename", "replace", "mkdir", "rmdir", "truncate", "chmod", "utime")
STAND_INS: list[tuple[Any, str, Callable[..., Any]]] = [
    (builtins, "open", _open),
    (io, "open", _open),
    (os, "open", _os_open),
    (builtins, "print", _print),
    *[(os, name, _skipped) for name in _CHANGES],
]
