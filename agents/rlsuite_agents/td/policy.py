"""What tabular and linear policies share: float64 weights, and actions from their values."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike, DTypeLike
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.rows import RowIndex, as_numbers, is_numbered, parts_of
from gym_rlsuite.twins import Twin
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.td.values import Values

MOST_WEIGHTS = 2**27


class ValuePolicy(BasePolicy):
    """Arrays are torch buffers, so that SB3's `get_parameters` and `set_parameters` work."""

    action_space: spaces.Discrete
    has_binary_features = True

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Discrete) -> None:
        super().__init__(observation_space, action_space)
        self._forms: dict[str, tuple[tuple[int, ...], np.dtype]] = {}

    def action_values(self, observations: np.ndarray) -> np.ndarray:
        """(observations, actions), with minus infinity for actions known to be masked."""
        raise NotImplementedError

    def encoder(self) -> Callable[[Any], Any]:
        """Turns one observation into what `Values.remember` takes."""
        raise NotImplementedError

    def values(self, memory: Memory, n_slots: int) -> Values:
        """The kernels' view of the weights."""
        raise NotImplementedError

    def observing(self, twin: Twin) -> Dynamics | str:
        """The twin's dynamics, observing what `encoder` gives, or why there are none."""
        raise NotImplementedError

    def learn_masks(self, env: VecEnv) -> None:
        """After a reset, a policy that remembers action masks takes those that are known ahead."""

    def forget_masks(self, env: VecEnv) -> None:
        """It drops those of an earlier env, if this one has none."""

    def fingerprint(self, observation: Any) -> Any:
        """A value to compare, which changes when the observations or their action values do."""
        observations, _ = as_batch(observation, self.observation_space)
        return observations.tobytes(), type(self).action_values(self, observations).tobytes()

    def add_array(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float64
    ) -> np.ndarray:
        array = np.zeros(shape, dtype)  # unlike torch's, these take no memory until written
        self.register_buffer(name, torch.from_numpy(array))
        self._forms[name] = array.shape, array.dtype
        return array

    def require_fitting(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        """Kernels check no bounds, so nothing that was swapped in may have another size."""
        for ours, theirs in (
            (self.observation_space, observation_space),
            (self.action_space, action_space),
        ):
            if ours is not theirs and ours != theirs:
                raise ValueError(f"The policy was made for {ours}, but the model has {theirs}")
        for name, (shape, dtype) in self._forms.items():
            array = self.array(name)
            if (array.shape, array.dtype) != (shape, dtype):
                raise ValueError(
                    f"policy.{name} must hold {dtype} in the shape {shape}, "
                    f"not {array.dtype} in the shape {array.shape}"
                )

    def tensors(self) -> Collection[torch.Tensor]:
        """A live view of the buffers."""
        return self._buffers.values()  # type: ignore[return-value]

    def array(self, name: str) -> np.ndarray:
        """A NumPy view of a buffer."""
        return self._buffers[name].numpy()  # type: ignore[union-attr]

    def batch_values(self, observation: Any, masks: Any = None) -> tuple[np.ndarray, bool]:
        """Action values for one observation or many, and whether there were many."""
        observations, is_batch = as_batch(observation, self.observation_space)
        q = self.action_values(observations)
        if masks is not None:
            q = np.where(np.asarray(masks, bool).reshape(-1, q.shape[1]), q, -np.inf)
        return q, is_batch

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """The first best action. Only the agent's `predict` explores."""
        q, is_batch = self.batch_values(observation, action_masks)
        actions = q.argmax(axis=1) + self.action_space.start
        return actions if is_batch else actions[0], state

    def greedy_probabilities(
        self, observations: Any, action_masks: ArrayLike | None = None
    ) -> np.ndarray:
        actions, _ = self.predict(observations, action_masks=action_masks)
        return np.eye(int(self.action_space.n))[np.ravel(actions) - self.action_space.start]

    def _predict(self, observation: Any, deterministic: bool = True) -> torch.Tensor:
        return torch.as_tensor(self.predict(observation.numpy())[0])

    forward = _predict


def as_batch(observation: Any, space: spaces.Space) -> tuple[np.ndarray, bool]:
    ends_in_dict = isinstance(space, spaces.Tuple) and isinstance(space[-1], spaces.Dict)
    if isinstance(observation, tuple) and isinstance(observation[-1], dict) and not ends_in_dict:
        raise ValueError("predict got what reset() returned: pass the observation alone")
    shape = space.shape
    if shape is None and not isinstance(observation, tuple | dict):  # its parts are side by side
        shape = (len(RowIndex(space).sizes),) if is_numbered(space) else np.shape(observation)[-1:]
    elif shape is None:
        parts = parts_of(space, observation)
        if np.ndim(parts[0][1]) <= len(parts[0][0].shape or ()):
            numbers = (
                np.hstack(observation) if is_numbered(space) else as_numbers(space, observation)
            )
            return numbers[None], False
        columns = [
            np.reshape(np.asarray(each, part.dtype), (len(each), -1)) for part, each in parts
        ]
        return np.hstack(columns), True
    array = np.asarray(observation)
    if array.shape != shape and array.shape[1:] != shape:
        raise ValueError(f"An observation must have shape {shape}, not {array.shape}")
    return array.reshape(-1, math.prod(shape)), array.shape != shape
