"""Putting stand-ins in the place of the global generators, and of output."""

import builtins
import contextlib
import functools
import io
import logging
import os
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding

from gym_rlsuite.tabulation import output
from gym_rlsuite.tabulation.branches import Chooser
from gym_rlsuite.tabulation.draws import RESEEDED, NumpyDraws, PythonDraws
from gym_rlsuite.tabulation.source import calling_lines
from gym_rlsuite.tabulation.unread import is_unread

LOCK = threading.RLock()


class Sandbox:
    """While it is `entered`, the env's output is swallowed and its draws go to `chooser`.

    Without a chooser, they go to real generators that are the sandbox's own.
    """

    def __init__(self, chooser: Chooser | None) -> None:
        self.chooser = chooser
        self.generators: dict[str, Any] = (
            {"numpy": np.random.default_rng(0), "legacy": np.random.RandomState(1)}
            | {"python": random.Random(2)}
            if chooser is None
            else dict.fromkeys(("numpy", "legacy"), NumpyDraws(chooser))
            | {"python": PythonDraws(chooser)}
        )
        self.files: dict[str, bool] = {}
        """The files that the env has opened, and whether it wrote to each."""
        self.seeded: dict[str, Any] = {}
        """The global generators that the call in progress has given a fixed seed."""
        self._uses: set[tuple[str, bool]] = set()

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with LOCK, contextlib.ExitStack() as stack:
            stack.callback(set_global_states, global_states())
            stack.callback(setattr, _thread, "sandbox", getattr(_thread, "sandbox", None))
            stack.callback(logging.disable, logging.root.manager.disable)
            _listen_for_reads()
            for patch in (*PATCHES.values(), *_notebook_patches()):
                stack.callback(setattr, patch.owner, patch.name, getattr(patch.owner, patch.name))
                setattr(patch.owner, patch.name, patch)
            if "write" not in getattr(stdout := sys.stdout, "__dict__", ["write"]):
                stack.callback(vars(stdout).pop, "write", None)
                vars(stdout)["write"] = Patch(stdout, "write", output.swallowed)
            _thread.sandbox = self
            logging.disable()
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            yield

    def note_file(self, path: str | os.PathLike, is_written: bool) -> None:
        path = os.path.abspath(path)  # noqa: PTH100
        if self.files.setdefault(path, is_written) != is_written and self.chooser is not None:
            self.chooser.call.refuse(f"it keeps state in a file: it reads and writes {path}")

    @property
    def reads_files(self) -> bool:
        return False in self.files.values()

    def draw_globally(self, kind: str, name: str, *arguments: Any, **options: Any) -> Any:
        """An env may seed a global generator to build a layout, if it never draws unseeded."""
        if name == "seed" and _is_fixed(*arguments, *options.values()):
            make = np.random.RandomState if kind == "legacy" else random.Random
            self.seeded[kind] = make(*arguments, *options.values())
        elif name == "seed":
            self.seeded.pop(kind, None)
            return None
        self._uses.add((kind, kind in self.seeded))
        if self.chooser is not None and {(kind, True), (kind, False)} <= self._uses:
            self.chooser.call.refuse(RESEEDED)
        generator = self.seeded.get(kind, self.generators[kind])
        return getattr(generator, name)(*arguments, **options) if name != "seed" else None


class Patch:
    """A library's function or class. Outside a sandbox, and in other threads, it is the real one.

    :param stand_in: is given the sandbox, the real one, and the arguments.
    """

    def __init__(self, owner: object, name: str, stand_in: Callable[..., Any]) -> None:
        self.owner, self.name, self.stand_in = owner, name, stand_in
        self.real = getattr(owner, name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if (sandbox := getattr(_thread, "sandbox", None)) is None:
            return self.real(*arguments, **options)
        return self.stand_in(sandbox, self.real, *arguments, **options)

    def __get__(self, instance: object, _: type) -> Any:
        is_method = isinstance(self.owner, type) and instance is not None
        return (lambda *more, **options: self(instance, *more, **options)) if is_method else self

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self.real) or type(instance) is NumpyDraws

    def __mro_entries__(self, _: object) -> tuple[type]:
        return (self.real,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def __or__(self, other: object) -> Any:
        return self.real | other

    __ror__ = __or__


@functools.cache
def _listen_for_reads() -> None:
    """Libraries such as NumPy keep their own reference to `open`, which no patch reaches."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (sandbox := getattr(_thread, "sandbox", None)):
            output.note_read(sandbox, arguments[0], arguments[2])

    sys.addaudithook(on_event)


def _notebook_patches() -> list[Patch]:
    """IPython gives its cells an `open` of its own."""
    shell = sys.modules.get("IPython.core.interactiveshell")
    is_real = getattr(shell, "io_open", None) is PATCHES[io, "open"].real
    return [Patch(shell, "io_open", PATCHES[io, "open"].stand_in)] if is_real else []


def _is_fixed(seed: object = None, *_: object) -> bool:
    return not (seed is None or is_unread(seed) or type(seed) in (NumpyDraws, PythonDraws))


def _global(kind: str, name: str) -> Callable[..., Any]:
    return lambda sandbox, _, *more, **options: sandbox.draw_globally(kind, name, *more, **options)


def _maker(kind: str) -> Callable[..., Any]:
    def make(sandbox: Sandbox, real: output.Real, *arguments: Any, **options: Any) -> Any:
        if _is_fixed(*arguments, *options.values()) or not any(calling_lines()):
            return _unpatched(sandbox, real, *arguments, **options)  # which may use entropy first
        return sandbox.generators[kind]

    return make


def _gymnasiums_maker(sandbox: Sandbox, real: output.Real, seed: Any = None) -> Any:
    return real(seed) if _is_fixed(seed) else (sandbox.generators["numpy"], -1)


def _box_sample(sandbox: Sandbox, real: output.Real, box: spaces.Box, **options: Any) -> Any:
    if box.dtype is None or box.dtype.kind == "f" or type(box.np_random) is not NumpyDraws:
        return real(box, **options)
    return box.np_random.integers(box.low, box.high, box.shape, box.dtype, endpoint=True)


def _entropy(sandbox: Sandbox, real: output.Real, count: int) -> Any:
    if sandbox.chooser is not None and any(calling_lines()):
        sandbox.chooser.call.refuse("it draws from the system's entropy. Use self.np_random")
    return real(count)


def _unpatched(sandbox: Sandbox, real: output.Real, *arguments: Any, **options: Any) -> Any:
    """Call `real` with no stand-ins in force."""
    try:
        _thread.sandbox = None
        return real(*arguments, **options)
    finally:
        _thread.sandbox = sandbox


def global_states() -> list[Any]:
    torch = sys.modules.get("torch")
    name, key, *rest = _numpys.get_state()
    states = [random._inst.getstate(), (name, key.tobytes(), *rest)]
    return states + ([torch.get_rng_state().numpy().tobytes()] if torch else [])


def set_global_states(states: list[Any]) -> None:
    python, (name, key, *rest), *torchs = states
    random._inst.setstate(python)
    _numpys.set_state((name, np.frombuffer(key, np.uint32), *rest))
    for state in torchs:
        torch = sys.modules["torch"]
        torch.set_rng_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))


_thread = threading.local()
_numpys: Any = np.random.mtrand._rand
_STAND_INS: list[tuple[Any, str, Callable[..., Any]]] = [
    *[
        (module, name, _global(kind, name))
        for module, kind, generator in (
            (np.random, "legacy", NumpyDraws),
            (random, "python", PythonDraws),
        )
        for name in module.__all__
        if hasattr(generator, name)
    ],
    (np.random, "default_rng", _maker("numpy")),
    (np.random, "RandomState", _maker("legacy")),
    (random, "Random", _maker("python")),
    (random, "_urandom", _entropy),
    (seeding, "np_random", _gymnasiums_maker),
    (spaces.Box, "sample", _box_sample),
    *output.STAND_INS,
    (builtins, "__import__", _unpatched),  # a module must not be built on stand-ins
]
PATCHES = {(owner, name): Patch(owner, name, stand_in) for owner, name, stand_in in _STAND_INS}
PATCH_OF = {id(patch.real): patch for patch in PATCHES.values()}
"""By the id of a real function, its patch: an env may have imported the function by name."""
