"""Noticing, cheaply, that someone else has stepped, reset or rebuilt the env."""

import itertools
import operator
import pickle
from types import SimpleNamespace
from typing import Any

from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from gym_rlsuite.streams import bit_generator_of
from gym_rlsuite.twins.inspection import wrappers_of

# Of TimeLimit, the Monitors and our own envs.
_COUNTERS = ("_elapsed_steps", "total_steps", "n_resets", "episode_steps")
_NAMES, _NONES = itertools.repeat("action_masks"), itertools.repeat(None)


class EnvWatch:
    """Call `mark()` before a user's code runs, and `was_used()` after it."""

    def __init__(self, vec_env: VecEnv) -> None:
        self.vec_env = vec_env
        self._inner: Any = vec_env.unwrapped
        self._envs = list(getattr(self._inner, "envs", ()))
        stacks = [[*wrappers_of(env), env.unwrapped] for env in self._envs]
        self._bases = [stack[-1] for stack in stacks]
        self._first_stack = stacks[0] if stacks else []
        self._mask_methods = list(map(getattr, self._first_stack, _NAMES, _NONES))
        # One call reads them all, by paths such as "3.total_steps" among these layers.
        self._layers = SimpleNamespace(
            **{str(at): layer for at, layer in enumerate(itertools.chain(*stacks))}
        )
        paths = [
            f"{at}.{name}"
            for at, layer in vars(self._layers).items()
            for name in (*_COUNTERS, *["rewards"] * (type(layer).__name__ == "Monitor"))
            if hasattr(layer, name)
        ]
        self._read = operator.attrgetter(*paths or ["__class__"])
        self._generators: list[Any] | None
        self.mark()

    def mark(self) -> None:
        self._counters, self._generators = self._read(self._layers), None

    def mark_closely(self) -> None:
        """Also note the generators' states, for envs that count no steps. It takes longer."""
        self.mark()
        self._generators = self._generator_states()

    def was_used(self) -> bool:
        if self._generators is not None and self._generators != self._generator_states():
            return True
        return self._counters != self._read(self._layers)

    def was_rebuilt(self) -> bool:
        """Whether a sub-environment has been replaced or wrapped, or has other `action_masks`."""
        return bool(self._envs) and (
            self._envs != self._inner.envs
            or self._mask_methods != list(map(getattr, self._first_stack, _NAMES, _NONES))
        )

    def has_other_envs(self) -> bool:
        return self._bases != [env.unwrapped for env in getattr(self._inner, "envs", ())]

    def step_needs_env(self, masks: Any) -> bool:
        """Whether a pending step is lost when the env is used: its masks, or its raw values."""
        return getattr(masks, "has_method", False) or unwrap_vec_normalize(self.vec_env) is not None

    def _generator_states(self) -> list[Any]:
        generators = [vars(env).get("_np_random") for env in self._bases]
        states = [each and bit_generator_of(each).state for each in generators]
        # Those of the rarer generators hold arrays, which `==` does not compare.
        return [
            each if each and each["bit_generator"] == "PCG64" else pickle.dumps(each)
            for each in states
        ]
