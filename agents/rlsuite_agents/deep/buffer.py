"""`PrioritizedReplayBuffer`: SB3's buffer interface over the compiled `Replay`."""

import math
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike, DTypeLike
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import VecNormalize

from gym_rlsuite import checks
from gym_rlsuite.jit import compiled
from gym_rlsuite.streams import Stream
from rlsuite_agents.core.learner import BAD_ACTION, BAD_OBSERVATION, BAD_REWARD
from rlsuite_agents.core.settings import checked
from rlsuite_agents.deep.masking import forbidden_by
from rlsuite_agents.deep.packing import Observations, Packing
from rlsuite_agents.deep.replay import (
    GOES_ON,
    LEDGER,
    NONE,
    TRANSITION,
    TRUNCATED,
    Batch,
    Pool,
    Replay,
    are_finite,
)
from rlsuite_agents.deep.sum_tree import SumTree
from rlsuite_agents.files.allowed import storable_class

MOST_TRANSITIONS = 10**9
_SMALL_BYTES = 64 * 2**20
_TREE_BYTES = 64  # for each transition, at most
_STEP = np.dtype(
    [("action", np.int64), ("reward", np.float32), ("done", bool), ("is_cut", bool)], align=True
)


class PrioritizedSamples(NamedTuple):
    """SB3's `ReplayBufferSamples`, with importance weights, where each came from, and masks."""

    observations: PyTorchObs
    actions: torch.Tensor
    next_observations: PyTorchObs
    dones: torch.Tensor
    rewards: torch.Tensor
    discounts: torch.Tensor
    weights: torch.Tensor
    indices: np.ndarray
    next_action_masks: torch.Tensor | None = None


@storable_class
class PrioritizedReplayBuffer(BaseBuffer):
    """Proportional prioritized replay with n-step returns, for any number of sub-environments.

    :param buffer_size: transitions, over all sub-environments.
    :param optimize_memory_usage: accepted for SB3's sake. Each observation is always stored once.
    :param alpha: the exponent on priorities. 0 draws uniformly.
    :param beta: the exponent on importance weights, where `sample` is given none.
    """

    action_space: spaces.Discrete
    agreed: dict[str, Any] | None = None
    """The settings that a model last gave it. Any other values are the user's own edits."""

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        *,
        alpha: float = 0.6,
        beta: float = 0.4,
        n_steps: int = 1,
        gamma: float = 0.99,
        seed: int | None = None,
    ) -> None:
        if not isinstance(action_space, spaces.Discrete):
            raise ValueError(f"PrioritizedReplayBuffer needs Discrete actions, not {action_space}")
        self.observation_space, self.action_space = observation_space, action_space
        self.packing, self.device = Packing(observation_space), get_device(device)
        self.capacity = checked("buffer_size", buffer_size)
        self.n_envs = checks.integer("n_envs", n_envs, 1)
        self.buffer_size = max(self.capacity // self.n_envs, 1)
        self.handle_timeout_termination = bool(handle_timeout_termination)
        self._alpha = checks.number("alpha", alpha, 0, 1)
        self.beta = checks.number("beta", beta, 0, 1)
        self.n_steps, self.gamma = checked("n_steps", n_steps), checked("gamma", gamma)
        self.generator = np.random.default_rng(checked("seed", seed))
        self.reset()

    def reset(self) -> None:
        """Forget every transition."""
        mask_bytes = -(-int(self.action_space.n) // 8)
        n_rows = _rows_for(self.capacity, self.n_envs, 4 * self.packing.width, mask_bytes)
        ledger = np.zeros(1, LEDGER)
        ledger["largest_priority"] = 1.0
        rows = np.zeros((n_rows, self.packing.width), np.float32)
        self.pool = Pool(rows, np.zeros(n_rows, np.int32), ledger)
        self.transitions = np.zeros(self.capacity, TRANSITION)
        self.forbidden = np.zeros((self.capacity, mask_bytes), np.uint8)
        self.newest = np.full(self.n_envs, NONE, np.int64)
        self.tree = SumTree.create(self.capacity)

    @property
    def replay(self) -> Replay:
        """The kernels' view of this buffer."""
        settings = (
            self._alpha,
            float(self.gamma),
            int(self.n_steps),
            bool(self.handle_timeout_termination),
        )
        return Replay(
            self.transitions, self.forbidden, self.newest, self.pool, self.tree, *settings
        )

    @property
    def alpha(self) -> float:
        return self._alpha

    @alpha.setter
    def alpha(self, alpha: float) -> None:
        alpha = checks.number("alpha", alpha, 0, 1)
        if alpha != self._alpha and self._alpha > 0:
            priorities, power = self.priorities, alpha / self._alpha
            fill_tree(self.tree, np.where(priorities > 0, priorities**power, 0.0))
            self.pool.ledger["largest_priority"] **= power
        self._alpha = alpha

    @property
    def priorities(self) -> np.ndarray:
        """Raised to alpha, at `index % capacity`. 0 where the transition is gone."""
        return self.tree.priorities()[: min(self.replay.n_added(), self.capacity)].copy()

    @property
    def n_transitions(self) -> int:
        return int(self.pool.ledger["added"][0] - self.pool.ledger["dropped"][0])

    @property
    def pos(self) -> int:  # type: ignore[override]
        return int(self.replay.n_added()) // self.n_envs % self.buffer_size

    @property
    def full(self) -> bool:  # type: ignore[override]
        return bool(self.replay.n_added() >= self.capacity or self.pool.ledger["dropped"][0])

    def size(self) -> int:
        """Transitions per sub-environment, as SB3 counts."""
        return self.n_transitions // self.n_envs

    # SB3's arrays, by position and sub-environment. All but `rewards` are read-only copies.

    @property
    def observations(self) -> Observations:
        return self._observations_in("row")

    @property
    def next_observations(self) -> Observations:
        return self._observations_in("next_row")

    @property
    def actions(self) -> np.ndarray:
        return self._laid_out(self._held()["action"] + self.action_space.start, (1,), np.int64)

    @property
    def rewards(self) -> np.ndarray:
        if self.capacity == self.buffer_size * self.n_envs:
            return self.transitions["reward"].reshape(self.buffer_size, self.n_envs)
        return self._laid_out(self._held()["reward"], (), np.float32)

    @rewards.setter
    def rewards(self, rewards: np.ndarray) -> None:
        self.rewards[:] = rewards

    @property
    def dones(self) -> np.ndarray:
        return self._laid_out(self._held()["ending"] != GOES_ON, (), np.float32)

    @property
    def timeouts(self) -> np.ndarray:
        return self._laid_out(self._held()["ending"] == TRUNCATED, (), np.float32)

    def _held_indices(self) -> np.ndarray:
        added, dropped = self.pool.ledger[["added", "dropped"]].item()
        return np.arange(max(dropped, added - self.buffer_size * self.n_envs), added)

    def _held(self) -> np.ndarray:
        return self.transitions[self._held_indices() % self.capacity]

    def _laid_out(
        self, values: np.ndarray, shape: tuple[int, ...], dtype: DTypeLike | None
    ) -> np.ndarray:
        table = np.zeros((self.buffer_size * self.n_envs, *shape), dtype)
        table[self._held_indices() % len(table)] = values.reshape(-1, *shape)
        table.flags.writeable = False
        return table.reshape(self.buffer_size, self.n_envs, *shape)

    def _observations_in(self, field: str) -> Observations:
        views, space = (
            self.packing.views(self.pool.rows[self._held()[field]]),
            self.observation_space,
        )
        if isinstance(space, spaces.Dict):
            return {k: self._laid_out(views[k], s.shape or (1,), s.dtype) for k, s in space.items()}
        return self._laid_out(views, space.shape or (1,), space.dtype)

    def add(
        self,
        obs: Observations,
        next_obs: Observations,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        """One step of every sub-environment. After an ending, `next_obs` is the terminal one.

        An `info["action_mask"]` says which actions are allowed at `next_obs`.
        """
        rows = np.zeros((2, self.n_envs, self.packing.width), np.float32)
        for part, observations in zip(rows, (obs, next_obs), strict=True):
            self.packing.write(self.packing.views(part), ..., observations)
        steps = np.zeros(self.n_envs, _STEP)
        steps["action"], steps["reward"], steps["done"] = map(np.ravel, (action, reward, done))
        steps["action"] -= self.action_space.start
        steps["is_cut"] = [bool(info.get("TimeLimit.truncated")) for info in infos]
        forbidden = np.zeros((self.n_envs, self.action_space.n), bool)
        for row, info in zip(forbidden, infos, strict=False):
            if info.get("action_mask") is not None:
                row[:] = forbidden_by(info["action_mask"], 1, len(row))
        if fault := _add_all(self.replay, rows, steps, forbidden, self.packing.n_numbers):
            raise ValueError(
                {
                    BAD_ACTION: f"The action {action} is not in {self.action_space}",
                    BAD_REWARD: f"A reward is NaN or infinite: {reward}",
                    BAD_OBSERVATION: "An observation is NaN or infinite",
                }[fault]
            )

    def sample(
        self, batch_size: int, env: VecNormalize | None = None, beta: float | None = None
    ) -> PrioritizedSamples:
        """Draw in proportion to priority. Targets are `rewards + discounts * next value`."""
        if not self.n_transitions:
            raise ValueError("The replay buffer is empty")
        size = checked("batch_size", batch_size)
        slots = np.zeros(size, np.int64)
        _pick(self.replay, Stream.of(self.generator), np.zeros(size), slots)
        usual, self.beta = self.beta, self.beta if beta is None else beta
        try:
            return self._get_samples(self._indices_of(slots), env)
        finally:
            self.beta = usual

    def _get_samples(  # type: ignore[override]
        self, batch_inds: np.ndarray, env: VecNormalize | None = None
    ) -> PrioritizedSamples:
        indices = self._checked_indices(batch_inds)
        if (indices < self.pool.ledger["dropped"]).any():
            raise ValueError("An index is of a transition that the buffer has dropped")
        batch = Batch.create(len(indices), self.packing.width, int(self.action_space.n))
        batch.slots[:] = indices % self.capacity
        _gather(self.replay, checks.number("beta", self.beta, 0, 1), batch)
        if env is not None:
            self.normalize(batch, env)
        columns = batch.actions + self.action_space.start, batch.rewards, batch.discounts
        actions, rewards, discounts, weights = (
            self.to_torch(column[:, None]) for column in (*columns, batch.weights)
        )
        before, after = (self.packing.views(self.to_torch(rows, False)) for rows in batch[:2])
        dones, masks = (discounts == 0).float(), self.to_torch(~batch.forbidden, False)
        return PrioritizedSamples(
            before, actions, after, dones, rewards, discounts, weights, indices, masks
        )

    def _indices_of(self, slots: np.ndarray) -> np.ndarray:
        """Each slot's place in the order of arrival, which no later transition will share."""
        newest = self.replay.n_added() - 1
        return newest - (newest - slots) % self.capacity

    def _checked_indices(self, indices: ArrayLike | torch.Tensor) -> np.ndarray:
        indices, count = _flat(indices), self.replay.n_added()
        if indices.dtype.kind not in "iu" or not ((indices >= 0) & (indices < count)).all():
            raise ValueError(
                f"An index is not a whole number below the buffer's {count:,} arrivals"
            )
        return indices.astype(np.int64)

    def normalize(self, batch: Batch, env: VecNormalize) -> None:
        """The buffer holds what the env gave, so a batch gets the statistics of today."""
        for rows in (batch.observations, batch.next_observations):
            self.packing.normalize(rows, env.normalize_obs)
        # Each reward is clipped by itself, before the n steps are summed.
        steps, discounts = self.transitions[batch.slots], 1.0
        batch.rewards[:] = env.normalize_reward(steps["reward"])
        for _ in range(self.n_steps - 1):
            discounts = discounts * self.gamma * (steps["following"] != NONE)
            steps = self.transitions[steps["following"]]
            batch.rewards[:] += discounts * env.normalize_reward(steps["reward"])

    def update_priorities(
        self, indices: ArrayLike | torch.Tensor, td_errors: ArrayLike | torch.Tensor
    ) -> None:
        """Give each transition that is still held the priority (|error| + 1e-6) ** alpha."""
        indices, errors = self._checked_indices(indices), _flat(td_errors).astype(np.float64)
        if len(indices) != len(errors):
            raise ValueError("update_priorities needs one whole-number index for each error")
        if not np.isfinite(errors).all():
            raise ValueError("A priority is NaN or infinite")
        held = indices >= self.pool.ledger["dropped"]
        _reprioritize(self.replay, indices[held] % self.capacity, errors[held])


def _flat(values: ArrayLike | torch.Tensor) -> np.ndarray:
    return np.ravel(values.detach().cpu() if isinstance(values, torch.Tensor) else values)


def _rows_for(capacity: int, n_envs: int, row_bytes: int, mask_bytes: int) -> int:
    """A row per transition, and spare ones for episodes' last observations."""
    spare = min(capacity, max(capacity // 16, _SMALL_BYTES // max(row_bytes, 1)))
    n_rows = capacity + spare + n_envs + 1
    needed = n_rows * (row_bytes + 4) + capacity * (TRANSITION.itemsize + _TREE_BYTES + mask_bytes)
    available = psutil.virtual_memory().available
    if needed > available:
        raise ValueError(
            f"A replay buffer of {capacity:,} transitions needs {needed / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is free: lower buffer_size"
        )
    checks.integer("buffer_size", capacity, 1, MOST_TRANSITIONS)
    return n_rows


@compiled
def _add_all(
    replay: Replay, rows: np.ndarray, steps: np.ndarray, forbidden: np.ndarray, n_numbers: int
) -> int:
    """Return 0, or a fault that has kept all of them out."""
    for env in range(len(steps)):
        if not (are_finite(rows[0, env, :n_numbers]) and are_finite(rows[1, env, :n_numbers])):
            return BAD_OBSERVATION
        if not 0 <= steps[env]["action"] < forbidden.shape[1]:
            return BAD_ACTION
        if not math.isfinite(steps[env]["reward"]):
            return BAD_REWARD
    for env in range(len(steps)):
        step, before, after = steps[env], rows[0, env], rows[1, env]
        ends, is_cut = step["done"] and not step["is_cut"], step["done"] and step["is_cut"]
        replay.add(env, before, step["action"], step["reward"], after, forbidden[env], ends, is_cut)
    return 0


@compiled
def _pick(replay: Replay, stream: Stream, masses: np.ndarray, slots: np.ndarray) -> None:
    replay.pick(stream, masses, slots)


@compiled
def _gather(replay: Replay, beta: float, batch: Batch) -> None:
    replay.gather(beta, batch)


@compiled
def _reprioritize(replay: Replay, slots: np.ndarray, errors: np.ndarray) -> None:
    replay.reprioritize(slots, errors)


@compiled
def fill_tree(tree: SumTree, priorities: np.ndarray) -> None:
    for slot in range(len(priorities)):
        tree.put(slot, priorities[slot])
