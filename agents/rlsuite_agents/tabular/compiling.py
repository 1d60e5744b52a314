"""Compiling a user's plain `update(self, step)`, and keeping the agent's attributes in step."""

import copy
import functools
import inspect
import itertools
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numba import types
from numba.extending import overload

from gym_rlsuite.jit import compiled_allocating, kernel
from gym_rlsuite.jit.errors import CompileError
from gym_rlsuite.jit.plain import FAILED, NotCompiled, PlainCode, attributes_in
from gym_rlsuite.jit.sources import users_functions
from gym_rlsuite.jit.structs import NEEDS_FLOAT, Struct, can_hold
from gym_rlsuite.stock import is_library
from gym_rlsuite.streams import Stream
from rlsuite_agents.tabular.own_rule import AroundUpdate, CompiledRule, Transition, checked_action
from rlsuite_agents.td.exploration import Explorer
from rlsuite_agents.td.learner import UNDECIDED

_NUMBERS = {
    **{"state": 0, "action": 0, "reward": 0.0, "next_state": 0},
    **{"terminated": False, "truncated": False, "step_size": 0.0, "env": 0},
}
_COUNTERS = {"exploration_rate": 0.0, "num_timesteps": 0, "num_episodes": 0}
_STEADY_PROPERTIES = ("q_table", "visits", "n_actions")
_TRIAL_STEPS = 64
_MISSING = object()


class Discrete(NamedTuple):
    n: int
    start: int


@kernel
def _choose_next(step: Any) -> int:
    return 0 if step.terminated else step.explorer.choose(step.next_q, None)


def _as_action(returned: int | None) -> int:
    raise NotImplementedError


@overload(_as_action)
def _compiled_as_action(returned):  # type: ignore[no-untyped-def]
    if returned == types.none:
        return lambda returned: UNDECIDED
    if isinstance(getattr(returned, "type", returned), types.Integer):
        return lambda returned: UNDECIDED if returned is None else _index(returned + 0)
    return lambda returned: UNDECIDED if returned is None else FAILED


@kernel
def _index(action: int) -> Any:
    return np.int64(action) if action >= 0 else FAILED


@compiled_allocating
def _update(agent: Any, step: Any) -> Any:
    action = _as_action(agent.update(step))
    return np.int64(UNDECIDED if step.terminated or step.truncated else action)


class CompiledUpdate:
    """The agent as a `Struct` of those attributes that `update` and its helpers name.

    :param settings: names that have their effect only when Python assigns to them.
    """

    def __init__(
        self, agent: Any, around: AroundUpdate, settings: set[str], code: PlainCode
    ) -> None:
        self.agent, self.around, self.code = agent, around, code
        self.values: dict[str, Any] = dict(_COUNTERS)
        self.methods: dict[str, Callable[..., Any]] = {}
        self._rebound: set[str] = set()
        self._assigned: set[str] = set()
        self._names: list[str] = []
        self._follow("update", settings)
        if "update" not in self.methods:
            raise NotCompiled("it is no method of the agent's class")
        self._seen = self._look()
        self._step = _step_struct(around.next_q, around.explorer)
        self._compile()
        counters = _record(self._struct, _COUNTERS)
        state = agent.run_state
        counters["num_timesteps"] = state.steps - (0 if state.pending is None else agent.n_envs)
        counters["num_episodes"] = state.episodes
        self.learner = CompiledRule(around, self._callback, _record(self._step, _NUMBERS), counters)
        written = self._assigned & self.values.keys()
        self._numbers = {
            name: (self._struct.cell(name), type(self.values[name]))
            for name in written
            if type(self.values[name]) in (bool, int, float)
        }
        self.settle = self._settle if self._numbers or self._rebound else None

    def _follow(self, name: str, settings: set[str]) -> None:
        """Take in the agent's attribute of this name, if it has one that compiled code can use."""
        if name in self._names or name in _COUNTERS:
            return
        self._names.append(name)
        value = inspect.getattr_static(self.agent, name, _MISSING)
        if (
            isinstance(value, property)
            and name in _STEADY_PROPERTIES
            and is_library(value.fget.__module__)
        ):
            value = getattr(self.agent, name)
        is_method = inspect.isfunction(value) and name not in vars(self.agent)
        value = value.__func__ if isinstance(value, staticmethod) else value
        value = value.item() if isinstance(value, np.generic) else value
        if type(value) is spaces.Discrete:
            value = Discrete(int(value.n), int(value.start))
        if not can_hold(value) or (inspect.isfunction(value) and is_library(value.__module__)):
            return
        (self.methods if is_method else self.values)[name] = value
        for function in users_functions(value) if inspect.isfunction(value) else ():
            found = attributes_in(function.__code__)
            for setting in found.assigned.keys() & settings - {"q_table"}:
                place = function.__code__.co_filename, found.assigned[setting]
                raise NotCompiled(str(CompileError(f"it changes the setting {setting}", *place)))
            for each in sorted(found.used):
                self._follow(each, settings)
            self._assigned |= found.assigned.keys()
            self._rebound |= found.rebound - {"q_table"}

    def _compile(self) -> None:
        # Python would leave the old array as it is, to whoever else holds it.
        self._rebound = {
            each for each in self._rebound if type(self.values.get(each)) is np.ndarray
        }
        for name, (other, value) in itertools.product(sorted(self._rebound), self.values.items()):
            is_array = other != name and isinstance(value, np.ndarray)
            if is_array and np.may_share_memory(value, self.values[name]):
                raise NotCompiled(f"self.{name} shares its memory with self.{other}")
        self.values |= {name: self.values[name].copy() for name in self._rebound}
        for name in self._assigned & self.values.keys():
            if isinstance(array := self.values[name], np.ndarray) and not array.flags.writeable:
                raise NotCompiled(f"self.{name} is read-only")
        while True:
            self._struct = Struct(self.values, self.methods, self._rebound)
            try:
                self._callback = self.code.callback(
                    _update, (self._struct, self._step), self._is_alike
                )
                return
            except NotCompiled as reason:
                if not (found := re.match(rf"self\.(\w+) {NEEDS_FLOAT}", str(reason))):
                    raise
                self.values[found[1]] = float(self.values[found[1]])

    def _settle(self) -> None:
        """Give the agent what the compiled code has assigned."""
        attributes = vars(self.agent)
        for name, (cell, kind) in self._numbers.items():
            attributes[name] = kind(cell[0])
        for name in self._rebound:
            attributes[name] = self.values[name].copy()
        self._seen = self._look()

    def has_changed(self) -> bool:
        if any(map(operator.is_not, self._seen, self._look())):
            return True
        for name in self._rebound:
            self.values[name][...] = getattr(self.agent, name)
        return self.code.has_changed()

    def _look(self) -> list[Any]:
        own, cls = vars(self.agent), type(self.agent)
        return [own[name] if name in own else getattr(cls, name, None) for name in self._names]

    def error(self) -> Exception | None:
        """What Python makes of the step on which the compiled code failed."""
        now = {name: kind(self._struct.cell(name)[0]) for name, kind in _kinds(self.values).items()}
        step = {name: kind(self._step.cell(name)[0]) for name, kind in _kinds(_NUMBERS).items()}
        try:
            _in_python(
                self._copy(self.values | now), step, self.around.next_q.copy(), self._explorer()
            )
        except Exception as error:
            return error
        return ValueError(
            f"{type(self.agent).__name__}.update failed as compiled code, and not when Python "
            "repeated that step. Set NUMBA_DISABLE_JIT=1 to see the line. If nothing fails then, "
            "an array attribute changes its shape (make it at its full size), or it divides by zero"
        )

    def _is_alike(self) -> bool:
        """Whether made-up steps among a few states have the same effect compiled as in Python."""
        zeros = {
            name: np.zeros_like(self.values[name])
            for name in self.values.keys() & {"q_table", "visits"}
        }
        values = self.values | zeros | {"exploration_rate": 0.25}
        python, arrays = self._copy(values), vars(self._copy(values))
        struct = Struct(arrays, self.methods, self._rebound)
        next_q = np.zeros_like(self.around.next_q)
        explorer, step_struct = self._explorer(), _step_struct(next_q, self._explorer())
        update, generator = _update.specialise(struct, step_struct), np.random.default_rng(0)
        n_rows = min(len(self.around.table.weights), 4)
        for count in range(1, _TRIAL_STEPS + 1):
            state, next_state, action, reward, ending = generator.integers(
                [n_rows, n_rows, len(next_q), 3, 8]
            ).tolist()
            numbers = state, action, reward - 1.0, next_state, ending == 0, ending == 1, 0.5, 0
            _record(step_struct, _NUMBERS)[0] = numbers
            struct.cell("num_timesteps")[0] = python.num_timesteps = count
            for each in (vars(python), arrays):
                if "visits" in each:
                    each["visits"][state, action] += 1
            next_q[:] = python.q_table[next_state] if "q_table" in arrays else 0
            step = dict(zip(_NUMBERS, numbers, strict=True))
            expected = _outcome(_in_python, python, step, next_q.copy(), explorer)
            if _outcome(update, struct, step_struct) != expected:
                return False
            if expected == FAILED:  # as training will then, with the user's own error
                return True
        compiled = arrays | {name: struct.cell(name)[0] for name in _kinds(values)}
        return all(
            np.shape(compiled[name]) == np.shape(getattr(python, name))
            and np.allclose(compiled[name], getattr(python, name), 1e-5, 1e-9, equal_nan=True)
            for name, value in values.items()
            if isinstance(value, np.ndarray | int | float)
        )

    def _copy(self, values: dict[str, Any]) -> Any:
        """A stand-in for the agent, on which `update` can run in Python and change nothing."""
        stand_in = type(type(self.agent).__name__, (), self.methods)()
        vars(stand_in).update(copy.deepcopy(values))
        return stand_in

    def _explorer(self) -> Explorer:
        return self.around.explorer._replace(stream=Stream.of(np.random.default_rng(0)))


def _step_struct(next_q: np.ndarray, explorer: Explorer) -> Struct:
    return Struct(
        _NUMBERS | {"next_q": next_q, "explorer": explorer}, {"choose_next": _choose_next}
    )


def _record(struct: Struct, first: dict[str, Any]) -> np.ndarray:
    """The numbers that a struct begins with, as an array of one record in the same memory."""
    fields = [(name, float if type(each) is float else np.int64) for name, each in first.items()]
    return struct.words[: len(fields)].view(np.dtype(fields))


def _kinds(values: dict[str, Any]) -> dict[str, type]:
    return {name: type(each) for name, each in values.items() if isinstance(each, int | float)}


def _in_python(agent: Any, step: dict[str, Any], next_q: np.ndarray, explorer: Explorer) -> int:
    choose: Any = int if step["terminated"] else functools.partial(explorer.choose, next_q, None)
    action = agent.update(Transition(**step, next_q=next_q, choose_next=choose))
    is_unused = action is None or step["terminated"] or step["truncated"]
    return UNDECIDED if is_unused else checked_action(action, len(next_q))


def _outcome(function: Callable[..., int], *arguments: Any) -> int:
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except Exception:
        return FAILED
