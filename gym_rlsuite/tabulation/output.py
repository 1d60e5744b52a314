"""Stand-ins that keep an env's prints and writes from reaching the terminal and the disk."""

import builtins
import io
import os
import sys
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from gym_rlsuite.tabulation.source import is_called_by_env

Real = Callable[..., Any]  # the function that is stood in for

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR


class Files(Protocol):
    def note_file(self, path: str | os.PathLike, is_written: bool) -> None: ...


def _open(files: Files, real: Real, file: Any, mode: str = "r", *more: Any, **options: Any) -> Any:
    if not isinstance(file, int) and is_called_by_env():
        if "r" in mode:
            files.note_file(file, False)
        if set(mode) & set("wxa+"):
            files.note_file(file, True)
            file, mode = os.devnull, mode.replace("x", "w")
    return real(file, mode, *more, **options)


def note_read(files: Files, file: Any, flags: int) -> None:
    """Source files are read for messages, and are followed as code."""
    is_data = not isinstance(file, int) and not os.fsdecode(file).endswith(".py")
    if is_data and not flags & _WRITING_FLAGS and is_called_by_env():
        files.note_file(file, False)


def _os_open(files: Files, real: Real, path: Any, flags: int, *more: Any, **options: Any) -> Any:
    if flags & _WRITING_FLAGS and is_called_by_env():
        files.note_file(path, True)
        return real(os.devnull, os.O_RDWR)
    return real(path, flags, *more, **options)


def _skipped(files: Files, real: Real, *arguments: Any, **options: Any) -> Any:
    if not is_called_by_env():
        return real(*arguments, **options)
    for path in arguments:
        if isinstance(path, str | os.PathLike):
            files.note_file(path, True)
    return None


def _saved(files: Files, real: Real, *arguments: Any, **options: Any) -> None:
    """NumPy's savers look at the file that they have opened, so the null device will not do."""
    file = arguments[0] if arguments else options.get("file", options.get("fname"))
    if type(file) in (io.BytesIO, io.StringIO) or not is_called_by_env():
        real(*arguments, **options)
    elif issubclass(type(file), str | os.PathLike):
        for suffix in ("", ".npy", ".npz"):
            files.note_file(f"{file}{suffix}", True)


def _print(_: Files, real: Real, *values: Any, file: Any = None, **options: Any) -> None:
    if isinstance(file, io.StringIO) and file not in (sys.stdout, sys.stderr):
        real(*values, file=file, **options)


def swallowed(_: Files, real: Real, text: Any) -> int:
    return 0


_CHANGES = ("remove", "unlink", "rename", "replace", "mkdir", "rmdir", "truncate", "chmod", "utime")
STAND_INS: list[tuple[Any, str, Callable[..., Any]]] = [
    (builtins, "open", _open),
    (io, "open", _open),
    (os, "open", _os_open),
    (builtins, "print", _print),
    *[(os, name, _skipped) for name in _CHANGES],
    *[(np, name, _saved) for name in ("save", "savez", "savez_compressed", "savetxt")],
]
