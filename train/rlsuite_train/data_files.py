"""The files that a user's code reads, which decide its results as much as the code does."""

import contextlib
import functools
import hashlib
import os
import sys
import sysconfig
import traceback
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

from rlsuite_train.fingerprint import OUR_PACKAGES, is_in_site_packages, package_paths

_CACHE_SUFFIXES = (".pyc", ".nbi", ".nbc")  # the last two are Numba's
_SYSTEM_FOLDERS = ("/proc", "/sys", "/etc", "/usr/lib", "/usr/share")
_NO_INPUT = ""
_reader: ContextVar["FilesRead | None"] = ContextVar("reader", default=None)


class FilesRead:
    """A context that hashes each data file that is read, and each folder that is listed, inside.

    A Python file is data if it is run without being imported. Modules are left to a `Fingerprint`.

    :param with_modules: count the user's modules too, for code that imports by a computed name.
    """

    def __init__(self, with_modules: bool = False) -> None:
        self.with_modules = with_modules
        self.written: set[str] = set()
        self._digests: dict[str, str] = {}

    def __enter__(self) -> Self:
        _listen_for_files()
        self._token = _reader.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _reader.reset(self._token)

    def digests(self) -> dict[str, str]:
        """By name, each file's hash as it was first read."""
        found = {name: digest for name, digest in self._digests.items() if digest != _NO_INPUT}
        if not (self.with_modules or any(name.endswith(".py") for name in found)):
            return found
        files = {name: _file_of(module) for name, module in list(sys.modules.items())}
        imported = set(files.values())
        found = {name: found[name] for name in found if str(Path(name).absolute()) not in imported}
        if self.with_modules:
            for file in imported - {files["__main__"]}:
                if file.endswith(".py") and _is_data(Path(file)):
                    found[file] = _file_digest(Path(file))
        return found

    def note(self, file: str | bytes | os.PathLike, flags: int = 0) -> None:
        name = os.fsdecode(file)
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.written.add(name)
        if name not in self._digests:
            self._digests[name] = _NO_INPUT  # which also keeps our own reading from coming here
            if not flags & (os.O_WRONLY | os.O_CREAT) and _is_data(Path(name).absolute()):
                self._digests[name] = _file_digest(Path(name))


def changed_files(digests: Mapping[str, str]) -> list[str]:
    return [name for name, digest in digests.items() if _file_digest(Path(name)) != digest]


def conflicting_files(digests: Mapping[str, str]) -> list[str]:
    """The changed files that are here, for hashes that may come from another machine or folder."""
    present = [name for name in digests if Path(name).exists()]
    # Libraries keep each machine's own settings in hidden folders.
    return changed_files({name: digests[name] for name in present if not _is_hidden(Path(name))})


def _is_hidden(path: Path) -> bool:
    is_outside = path.is_absolute() and not path.is_relative_to(Path.cwd())
    return is_outside and any(part.startswith(".") for part in path.parts)


def _file_of(module: object) -> str:
    return str(getattr(module, "__dict__", {}).get("__file__"))


@functools.cache
def _listen_for_files() -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "os.listdir", "os.scandir", "exec"):
            return
        if (reader := _reader.get()) is None or isinstance(file := arguments[0], int):
            return
        if event in ("os.listdir", "os.scandir") and _is_search_for_modules():
            return
        if event != "exec":
            reader.note(file or ".", arguments[2] if event == "open" else 0)
        elif getattr(file, "co_filename", "").endswith(".py"):  # perhaps read from its cache
            reader.note(file.co_filename)

    sys.addaudithook(on_event)


def _is_search_for_modules() -> bool:
    """Whether a folder is being listed by the import system or by us, and not by a user's code."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if "importlib" in package or package in ("pkgutil", *OUR_PACKAGES):
            return True
        if package not in sys.stdlib_module_names:
            break
    return False


def _is_data(path: Path) -> bool:
    if path.suffix in _CACHE_SUFFIXES or is_in_site_packages(path) or str(path) in sys.path:
        return False
    return not any(map(path.is_relative_to, _folders_without_data()))


@functools.cache
def _folders_without_data() -> list[Path]:
    ours = [path for package in OUR_PACKAGES for path in package_paths(package)]
    return [*ours, *map(Path, (sysconfig.get_path("stdlib"), *_SYSTEM_FOLDERS))]


def _file_digest(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        if path.is_dir():  # a folder that was listed, as by `glob`
            files = [each for each in path.glob("[!.]*") if each.is_file()]
            code = (".py", *_CACHE_SUFFIXES)
            names = sorted(each.name for each in files if each.suffix not in code)
            return hashlib.sha256(ascii(names).encode()).hexdigest()[:16]
    return "missing"
