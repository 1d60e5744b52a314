"""A hash of what a user's function, class or object would do, the same in every process.

It reads the objects in memory and not their source files. So it covers notebook cells, closures and
a module that was edited but not reloaded, and it ignores comments and code that is never reached.
"""

import contextlib
import dis
import functools
import hashlib
import importlib.util
import inspect
import os
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.registration import load_env_creator
from numba.core.dispatcher import Dispatcher

from gym_rlsuite.stock import module_name
from gym_rlsuite.twins.inspection import wrappers_of

OUR_PACKAGES = ("gym_rlsuite", "rlsuite_agents", "rlsuite_train")
_KNOWN_BY_VERSION = {"gymnasium", "numba", "numpy", "sb3_contrib", "scipy", "stable_baselines3"}
_KNOWN_BY_VERSION |= {"torch", *OUR_PACKAGES, *sys.stdlib_module_names}
_OLD_GENERATORS = (random.Random, np.random.RandomState)
_CACHE: Any = type(functools.cache(len))
_DECORATORS: Any = (staticmethod, classmethod, _CACHE, Dispatcher)
_READS_VARIABLES = ("environ", "getenv")
_READS_ARGUMENTS = ("argv", "parse_args", "parse_known_args")
_READS_GLOBALS = ("globals", "eval", "__globals__")
_IMPORTS_BY_NAME = ("import_module", "__import__", "exec_module", "resolve_name")
_BOOKKEEPING = {
    *("__annotations__", "__builtins__", "__cached__", "__dict__", "__doc__", "__file__"),
    *("__firstlineno__", "__loader__", "__path__", "__slotnames__", "__spec__", "__weakref__"),
    *("__warningregistry__", "_abc_impl"),
}


class Fingerprint:
    """Follows all that `root` refers to, as far as the edge of installed packages.

    `has_foreign_code` says whether it met code that the versions of our dependencies do not fix.
    `generators` are the random generators that it met, and `variables` the environment variables
    that it may read. The hash leaves out the command line, if the code `reads_arguments`, and
    modules that it `imports_by_name`.
    """

    def __init__(self, root: Any) -> None:
        self.has_foreign_code = False
        self.generators: list[Any] = []
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that no id is reused
        self._names: set[str] = set()  # of the globals and attributes in all its code
        self._patches: set[str] = set()
        digest, waiting, texts = hashlib.sha256(), [root], set()
        while waiting:
            value = waiting.pop()
            digest.update(f"{type(value).__name__}:".encode())
            if isinstance(value, bytes):
                digest.update(hashlib.sha256(value).digest())
            elif value is None or type(value) in (bool, int, float, complex, str):
                digest.update(f"{value!a},".encode())
                texts.add(value)
                if isinstance(value, str) and value.rpartition(":")[2] in gym.registry:
                    waiting += _registered(value.rpartition(":")[2])
            else:
                parts = self._parts(value)
                waiting += [*parts, len(parts)]
        self.reads_arguments = not self._names.isdisjoint(_READS_ARGUMENTS)
        self.imports_by_name = not self._names.isdisjoint(_IMPORTS_BY_NAME)
        self.variables: list[str] = []
        if not self._names.isdisjoint(_READS_VARIABLES):  # any text that it holds may name one
            words = sorted(each for each in texts if isinstance(each, str) and each.isidentifier())
            self.variables = [each for each in words if each.isupper() or each in os.environ]
            names = [name for name in self.variables if name in os.environ]
            digest.update(ascii([(name, os.environ[name]) for name in names]).encode())
        self.digest = digest.hexdigest()[:16]

    def imported_digest(self) -> str:
        """The hash of the part that pickle does not carry, and another process must import."""
        imported: dict[str, object] = {}
        for _, value in self._seen.values():
            if isinstance(value, ModuleType) and not is_installed(value.__name__):
                imported[value.__name__] = value
            elif isinstance(value, FunctionType | type):
                module, name = module_name(value), value.__name__
                is_importable = getattr(sys.modules.get(module), name, None) is value
                if is_importable and module != "__main__" and not is_installed(module):
                    imported[f"{module}:{name}"] = value
        return Fingerprint([self._patches, sorted(imported.items())]).digest

    def _parts(self, value: Any) -> list[Any]:
        if type(value) is tuple:
            return list(value)
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if isinstance(value, CodeType):
            self._names.update(value.co_names)
            count = value.co_argcount + value.co_kwonlyargcount
            body = value.co_code, value.co_exceptiontable, value.co_consts, value.co_names
            return [*body, value.co_varnames[:count], value.co_argcount]
        if id(value) in self._seen:
            return ["again", self._seen[id(value)][0]]
        self._seen[id(value)] = len(self._seen), value
        if type(value) in (np.random.Generator, *_OLD_GENERATORS):
            self.generators.append(value)
        match value:
            case _ if type(value) is list:
                return value
            case _ if type(value) in (dict, MappingProxyType):
                return list(value.items())
            case ModuleType():
                return self._installed(value.__name__) or _members(value)
            case FunctionType():
                return self._function_parts(value)
            case type():
                return self._class_parts(value)
        if isinstance(value, _CACHE) and not is_installed(value.__module__):
            value.cache_clear()  # so that the files behind it are read again, and noticed
        return _object_parts(value)

    def _class_parts(self, cls: type) -> list[Any]:
        members = _members(cls)
        if package := self._installed(module_name(cls)):  # then only a user's patches count
            members = [
                (name, each)
                for name, each in members
                if inspect.isfunction(each)
                and each.__globals__.get("__name__") in sys.modules
                and not is_installed(each.__globals__["__name__"])
            ]
            self._patches |= {f"{cls.__name__}.{name}" for name, _ in members}
        return [cls.__qualname__, package, members, cls.__bases__]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        parts: list[Any] = [function.__qualname__]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # an empty cell
                parts.append(cell.cell_contents)
        if package := self._installed(function.__globals__.get("__name__") or "__main__"):
            return [*parts, package]
        parts += [function.__code__, function.__defaults__, function.__kwdefaults__]
        return [*parts, _members(function), *self._names_used(function.__code__, function)]

    def _names_used(self, code: CodeType, function: FunctionType) -> Iterator[Any]:
        """The globals and imports that the code reads."""
        steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        for place, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield function.__globals__.get(step.argval)
            elif step.opname == "IMPORT_NAME":
                level, names = steps[place - 2].argval, steps[place - 1].argval
                with contextlib.suppress(Exception):  # if it matters, the run will report it
                    package = not level and self._installed(step.argval)
                    yield package or __import__(step.argval, function.__globals__, {}, names, level)
        if not set(code.co_names).isdisjoint(_READS_GLOBALS):
            kinds = FunctionType | type | int | float | str  # a notebook keeps its results here too
            for name, each in sorted(function.__globals__.items()):
                if name in code.co_consts or (isinstance(each, kinds) and name[0] != "_"):
                    yield name, each
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from self._names_used(constant, function)

    def _installed(self, module: str) -> list[str]:
        """What is hashed in place of an installed package's module. Empty for the user's own."""
        package = module.partition(".")[0]
        if package in _KNOWN_BY_VERSION:
            return [module]
        self.has_foreign_code = True
        return [module, package_digest(package)] if is_installed(package) else []


def makers_of(env: gym.Env) -> list[Any]:
    """What the id was registered with, and the classes of the env and its wrappers."""
    makers: list[Any] = [env.spec, type(env)]
    for entry in (env.spec.entry_point, env.spec.vector_entry_point) if env.spec else ():
        makers.append(load_env_creator(entry) if isinstance(entry, str) else entry)
    return makers + [type(wrapper.env) for wrapper in wrappers_of(env)]


def _registered(env_id: str) -> list[Any]:
    """What an id is registered with, since code that holds the id may make the env."""
    spec = gym.registry[env_id]
    with contextlib.suppress(Exception):  # if it matters, the run will report it
        if isinstance(entry := spec.entry_point, str) and not is_installed(entry.partition(":")[0]):
            return [spec, load_env_creator(entry)]
    return [spec]


def _members(owner: object) -> list[tuple[str, Any]]:
    return [(name, each) for name, each in vars(owner).items() if name not in _BOOKKEEPING]


def _object_parts(value: object) -> list[Any]:
    """The parts of any other object: as a rule, what pickle would store."""
    match value:
        case torch.Tensor():
            return [value.tolist() if value.dtype is torch.bfloat16 else value.numpy(force=True)]
        case gym.Space():  # every run seeds it
            return [type(value), {k: each for k, each in vars(value).items() if k != "_np_random"}]
        case property():
            return [value.fget, value.fset]
        case np.random.Generator():  # an unseeded one is as good as any other
            seed = getattr(value.bit_generator.seed_seq, "entropy", None)
            return [None if isinstance(seed, int) and seed >= 2**64 else seed]
        case MethodType() | BuiltinMethodType() if isinstance(value.__self__, _OLD_GENERATORS):
            return [value.__name__]  # as after `from random import choice`
        case _ if isinstance(value, _DECORATORS):
            return [value.__wrapped__]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # such as a lock or an open file
        items = list(value.items()) if isinstance(value, dict) else None
        return [type(value), getattr(value, "__dict__", None), items]
    if isinstance(reduced, str):
        return [reduced, getattr(value, "__module__", None)]
    return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]


def package_paths(package: str) -> list[Path]:
    """The folders or the file of a top-level package, which is not imported for this."""
    with contextlib.suppress(ImportError, ValueError):  # a module made in memory has no place
        if spec := importlib.util.find_spec(package):
            return list(map(Path, spec.submodule_search_locations or [str(spec.origin)]))
    return []


def is_in_site_packages(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def is_installed(module: str) -> bool:
    package = module.partition(".")[0]
    if package in _KNOWN_BY_VERSION or package == "__main__":
        return package != "__main__"
    return any(map(is_in_site_packages, package_paths(package)))


@functools.cache
def package_digest(package: str) -> str:
    """A hash of its files, since an edit or a `pip install .` leaves the version as it was."""
    digest = hashlib.sha256()
    for root in package_paths(package):
        for path in [root, *sorted(root.rglob("[!.]*"))]:
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
