"""What decides a sweep's results besides its description: code, data files and versions."""

import contextlib
import functools
import hashlib
import os
import platform
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from rlsuite_agents.files.model_file import versions
from rlsuite_train.fingerprint import (
    OUR_PACKAGES,
    Fingerprint,
    is_in_site_packages,
    package_digest,
    package_paths,
)
from rlsuite_train.sweeps.plan import Sweep

_CODE_SUFFIXES = (".py", ".pyc", ".nbi", ".nbc")  # the last two are Numba's cache
_EVENTS = ("open", "os.listdir", "os.scandir")
_NO_INPUT = ""
_opened: ContextVar[dict[str, str] | None] = ContextVar("opened", default=None)


class Inputs(NamedTuple):
    """`facts` maps the name by which a message calls each input to its hash or version."""

    facts: dict[str, str]
    has_foreign_code: bool


def inputs_of(sweep: Sweep) -> Inputs:
    prints = _fingerprints(sweep)
    installed = versions() | {name: metadata.version(name) for name in ("sb3-contrib", "scipy")}
    installed["Python"] = ".".join(platform.python_version_tuple()[:2])
    facts = {f"the version of {name}": version for name, version in installed.items()}
    facts["gym-rlsuite's own code"] = "".join(map(package_digest, OUR_PACKAGES))
    facts["the discount of the scores"] = str(sweep.gamma)
    facts |= {name: each.digest for name, each in prints.items()}
    return Inputs(facts, any(each.has_foreign_code for each in prints.values()))


def worker_facts(sweep: Sweep) -> dict[str, str]:
    """The inputs that a worker takes from its own machine, by name. They must equal ours."""
    with files_read() as files:
        facts = {name: each.imported_digest() for name, each in _fingerprints(sweep).items()}
    return facts | files | {"the version of gym-rlsuite": metadata.version("gym-rlsuite")}


def _fingerprints(sweep: Sweep) -> dict[str, Fingerprint]:
    return {
        "the env's code": Fingerprint(sweep.job(0).experiment.env_code()),
        "an agent's code": Fingerprint([arm.experiment.algorithm.maker for arm in sweep.arms]),
        "the measure": Fingerprint([sweep.recording.measure, sweep.recording.track]),
    }


@contextlib.contextmanager
def files_read() -> Iterator[dict[str, str]]:
    """Yields a dict that gets a hash of each data file read, and each folder listed, inside."""
    _listen_for_files()
    opened: dict[str, str] = {}
    token = _opened.set(opened)
    try:
        yield opened
    finally:
        _opened.reset(token)
        for name in [name for name, digest in opened.items() if digest == _NO_INPUT]:
            del opened[name]


def changed_files(digests: Mapping[str, str]) -> list[str]:
    return [name for name, digest in digests.items() if _file_digest(Path(name)) != digest]


@functools.cache
def _listen_for_files() -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and (opened := _opened.get()) is not None:
            _note_file(opened, arguments[0] or ".", arguments[2] if event == "open" else 0)

    sys.addaudithook(on_event)


def _note_file(opened: dict[str, str], file: Any, flags: int) -> None:
    if isinstance(file, int) or (name := os.fsdecode(file)) in opened:
        return
    opened[name] = _NO_INPUT  # which also keeps our own reading of it from coming here
    if not flags & (os.O_WRONLY | os.O_CREAT) and _is_data(Path(name).absolute()):
        opened[name] = _file_digest(Path(name))


def _is_data(path: Path) -> bool:
    if path.suffix in _CODE_SUFFIXES or is_in_site_packages(path) or str(path) in sys.path:
        return False
    return not any(map(path.is_relative_to, _folders_without_data()))


@functools.cache
def _folders_without_data() -> list[Path]:
    ours = [path for package in OUR_PACKAGES for path in package_paths(package)]
    return [*ours, *map(Path, (sysconfig.get_path("stdlib"), "/proc", "/sys"))]


def _file_digest(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        if path.is_dir():  # a folder that was listed, as by `glob`
            files = [each for each in path.glob("[!.]*") if each.is_file()]
            names = sorted(each.name for each in files if each.suffix not in _CODE_SUFFIXES)
            return hashlib.sha256(ascii(names).encode()).hexdigest()[:16]
    return "missing"
