"""A vector env whose sub-envs are all stepped by one compiled call, on the env's own kernels.

`"gym_rlsuite.vector:package.module.EnvClass"` is the vector entry point of any `KernelEnv`.
"""

import copy
import functools
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gym_rlsuite import checks
from gym_rlsuite.batch import StepResults, SubEnvs, are_below, reset_chosen, step_each, step_table
from gym_rlsuite.changing import ChangingEnv
from gym_rlsuite.dynamics import Dynamics, TableDynamics
from gym_rlsuite.env import KernelEnv
from gym_rlsuite.stock import replaced_method
from gym_rlsuite.streams import Stream, stream_array

_NO_LIMIT = np.iinfo(np.int64).max
_DISABLED, _SAME_STEP = AutoresetMode.DISABLED, AutoresetMode.SAME_STEP


class KernelVectorEnv(VectorEnv):
    """Gives what `SyncVectorEnv` would, step for step. Other keywords go to `env_class`."""

    _compiled_for: Dynamics | None = None

    def __init__(
        self,
        env_class: Callable[..., KernelEnv],
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **kwargs: Any,
    ) -> None:
        self.num_envs = n = checks.integer("num_envs", num_envs, 1)
        self.time_limit = _NO_LIMIT
        if max_episode_steps not in (None, -1):
            self.time_limit = checks.integer("max_episode_steps", max_episode_steps, 1)
        if not isinstance(autoreset_mode, AutoresetMode):
            checks.choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.single_env = env = env_class(**kwargs)
        if method := replaced_method(env, ["reset", "step", "observation"]):
            raise ValueError(f'{method} would never run: use vectorization_mode="sync"')
        if replaced_method(env, ["info"]) and not replaced_method(env, ["batch_info"]):
            raise ValueError(
                f"{type(env).__name__} overrides info(), so it must override batch_info() too"
            )
        self.metadata = env.metadata | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = env.render_mode
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, n)
        self.action_space = batch_space(env.action_space, n)
        self._actions_shape, self._n_actions = (
            self.action_space.shape,
            int(getattr(env.action_space, "n", 0)),
        )
        self._first_action = int(getattr(env.action_space, "start", 0))
        self._generators: dict[int, np.random.Generator] = {}
        self._sub_envs = SubEnvs(
            states=np.tile(env.state, (n, 1)),
            streams=np.zeros((n, len(Stream._fields)), np.int64),
            episode_steps=np.zeros(n, np.int64),
            episode_returns=np.zeros(n),
            needs_reset=np.ones(n, bool),
        )
        self._everyone = np.ones(n, bool)
        self._drawn_envs = [copy.copy(env) for _ in range(n if self.render_mode else 0)]

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Sub-env `i` is seeded with `seed + i`. `options["reset_mask"]` resets only some."""
        for option in options or ():
            checks.choice("reset option", option, ["reset_mask"])
        seeds = self._seed_list(seed)
        chosen = self._checked_mask((options or {}).get("reset_mask", self._everyone))
        for index in np.flatnonzero(chosen).tolist():
            if seeds[index] is not None or index not in self._generators:
                self._set_generator(index, np.random.default_rng(seeds[index]))
            if seeds[index] is not None and isinstance(self.single_env, ChangingEnv):
                self._sub_envs.states[index] = 0
        self._reset(chosen)
        return self._observations(), self._infos(chosen)

    def step(
        self, actions: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        sub_envs, mode = self._sub_envs, self.autoreset_mode
        stepped = ~sub_envs.needs_reset
        if not self._generators or (mode is _DISABLED and not stepped.all()):
            raise gym.error.ResetNeeded(f"Sub-env {stepped.argmin()} needs reset() before step()")
        dynamics, actions = self.single_env.dynamics, self._checked_actions(actions)
        reward, terminated, truncated, success = results = StepResults.empty(self.num_envs)
        if dynamics is not self._compiled_for:
            self._compile_step(dynamics, actions)
        self._compiled_step(dynamics, sub_envs, actions, self.time_limit, results)
        if self.render_mode == "human":
            self.render()
        infos = {}
        if mode is _SAME_STEP and sub_envs.needs_reset.any():
            ended = sub_envs.needs_reset.copy()
            infos = self._final_infos(ended, success)
            stepped, success = ~ended, success & ~ended
            self._reset(ended)
        for key, column in self.single_env.batch_info(sub_envs.states).items():
            infos[key], infos["_" + key] = column, self._everyone.copy()
        if self.single_env.has_goal and stepped[stepped.argmax()]:  # `any`, at a fifth of its cost
            infos["is_success"], infos["_is_success"] = success, stepped
        return self._observations(), reward, terminated, truncated, infos

    def render(self) -> tuple[Any, ...]:
        sub_envs = self._sub_envs
        for index, env in enumerate(self._drawn_envs):
            env.spec, env.state = self.spec, sub_envs.states[index].copy()
            env.episode_steps = sub_envs.episode_steps.item(index)
            env.episode_return = sub_envs.episode_returns.item(index)
            env.needs_reset = sub_envs.needs_reset.item(index)
        return tuple(env.render() for env in self._drawn_envs) or (None,) * self.num_envs

    def close_extras(self, **kwargs: Any) -> None:
        for env in self._drawn_envs:
            env.close()

    def __setattr__(self, name: str, value: object) -> None:
        if "single_env" in vars(self) and name in self.single_env.fixed_arguments:
            raise AttributeError(self.single_env.why_fixed(name))
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if "_compiled" not in name}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        for index, generator in self._generators.items():
            self._set_generator(index, generator)  # the copied streams are the original's

    def _compile_step(self, dynamics: Dynamics, actions: np.ndarray) -> None:
        step: Any = step_table if type(dynamics) is TableDynamics else step_each
        arguments = dynamics, self._sub_envs, actions, 0, StepResults.empty(1)
        self._compiled_for, self._compiled_step = dynamics, step.specialise(*arguments)

    @functools.cached_property
    def _compiled_are_below(self) -> Callable[[np.ndarray, int], bool]:
        return are_below.specialise(np.zeros(1, np.int64), 0)

    def _set_generator(self, index: int, generator: np.random.Generator) -> None:
        self._generators[index] = generator
        self._sub_envs.streams[index] = stream_array([generator])

    def _reset(self, chosen: np.ndarray) -> None:
        reset_chosen(self.single_env.dynamics, self._sub_envs, chosen)
        if self.render_mode == "human":
            self.render()

    def _observations(self) -> np.ndarray:
        return self.single_env.batch_observation(self._sub_envs.states)

    def _infos(self, mask: np.ndarray) -> dict[str, Any]:
        return _masked(self.single_env.batch_info(self._sub_envs.states), mask)

    def _final_infos(self, ended: np.ndarray, success: np.ndarray) -> dict[str, Any]:
        final = np.full(self.num_envs, None)
        observations = self.single_env.batch_observation(self._sub_envs.states[ended])
        for index, observation in zip(np.flatnonzero(ended), observations, strict=True):
            final[index] = observation
        final_info = self._infos(ended)
        if self.single_env.has_goal:
            final_info |= _masked({"is_success": success.copy()}, ended)
        masks = {"_final_obs": ended.copy(), "_final_info": ended.copy()}
        return {"final_obs": final, "final_info": final_info} | masks

    def _seed_list(self, seed: Any) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if np.ndim(seed) == 0:
            return range(checks.integer("seed", seed), int(seed) + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"A list of seeds must have {self.num_envs} entries, not {len(seed)}")
        return [each if each is None else checks.integer("seed", each) for each in seed]

    def _checked_mask(self, reset_mask: Any) -> np.ndarray:
        mask = np.array(reset_mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {reset_mask!r}")
        if not (self._generators or mask.all()):
            raise gym.error.ResetNeeded("The first reset() must include every sub-env")
        return mask

    def _checked_actions(self, actions: Any) -> np.ndarray:
        """`actions` as the kernels take them. They check no bounds, so this must."""
        array, space = np.asarray(actions), self.single_action_space
        if array.shape == self._actions_shape:
            if self._n_actions and array.dtype.kind in "iu":
                indices = np.ascontiguousarray(array, np.int64)
                indices = indices - self._first_action if self._first_action else indices
                if self._compiled_are_below(indices, self._n_actions):
                    return indices
            if isinstance(space, spaces.Box) and array.dtype.kind in "fiu":
                values = array.astype(np.float64, order="C")
                if ((values >= space.low) & (values <= space.high)).all():
                    return values
        raise ValueError(f"actions must be {self.num_envs} members of {space}, not {array!r}")


def _masked(columns: dict[str, np.ndarray], mask: np.ndarray) -> dict[str, np.ndarray]:
    """Gymnasium's layout: `_key` says which sub-envs have `key`. The others' entries are zero."""
    infos = {}
    for key, column in columns.items() if mask.any() else ():
        column[~mask] = 0
        infos[key], infos["_" + key] = column, mask.copy()
    return infos


def __getattr__(name: str) -> Callable[..., KernelVectorEnv]:
    # An entry point must be a string for `spec.to_json()`, and a string can carry no arguments.
    if "." not in name:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return functools.partial(KernelVectorEnv, pkgutil.resolve_name(name))
