"""The replay buffer's compiled side: a ring of transitions that share their observations."""

import math
from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel, kernel_methods
from gym_rlsuite.jit.extensions import prefetch
from gym_rlsuite.streams import Stream
from rlsuite_agents.deep.masking import pack, unpack
from rlsuite_agents.deep.sum_tree import SumTree

PRIORITY_FLOOR = 1e-6
"""Added to each error, so that every transition can be drawn again."""

NONE = -1
GOES_ON, TERMINATED, TRUNCATED = range(3)

TRANSITION = np.dtype(
    [
        ("row", np.int32),
        ("next_row", np.int32),
        ("following", np.int32),  # the slot of the episode's next transition, or NONE
        ("action", np.int32),
        ("reward", np.float32),
        ("ending", np.int32),
    ]
)
LEDGER = np.dtype(
    [
        ("added", np.int64),
        ("dropped", np.int64),
        ("touched_rows", np.int64),
        ("freed_rows", np.int64),
        ("largest_priority", np.float64),
    ]
)


class Batch(NamedTuple):
    """The arrays that a sample of n-step transitions is written into."""

    observations: np.ndarray
    next_observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    weights: np.ndarray
    forbidden: np.ndarray  # the actions, at the next observations
    slots: np.ndarray
    masses: np.ndarray  # scratch for the sum tree

    @classmethod
    def create(cls, size: int, width: int, n_actions: int) -> "Batch":
        rows = [np.zeros((size, width), np.float32) for _ in range(2)]
        columns = [np.zeros(size, dtype) for dtype in (np.int64, *[np.float32] * 3)]
        forbidden = np.zeros((size, n_actions), bool)
        return cls._make([*rows, *columns, forbidden, np.zeros(size, np.int64), np.zeros(size)])


@kernel_methods
class Pool(NamedTuple):
    """Rows for observations. Freed ones go first, so spare rows take no memory until needed."""

    rows: np.ndarray
    freed: np.ndarray
    ledger: np.ndarray

    def n_free(self) -> int:
        return len(self.rows) - self.ledger[0]["touched_rows"] + self.ledger[0]["freed_rows"]

    def keep(self, observation: np.ndarray) -> int:
        ledger = self.ledger[0]
        if ledger["freed_rows"] > 0:
            ledger["freed_rows"] -= 1
            row = np.int64(self.freed[ledger["freed_rows"]])
        else:
            row = ledger["touched_rows"]
            ledger["touched_rows"] += 1
        copy_row(observation, self.rows[row])
        return int(row)

    def free(self, row: int) -> None:
        self.freed[self.ledger[0]["freed_rows"]] = row
        self.ledger[0]["freed_rows"] += 1


@kernel_methods
class Replay(NamedTuple):
    """Transitions of all sub-environments, in order of arrival, linked along each episode."""

    transitions: np.ndarray
    forbidden: np.ndarray  # by slot: a bit for each action, at the next observation
    newest: np.ndarray  # by sub-environment: the slot that its episode goes on from, or NONE
    pool: Pool
    tree: SumTree
    alpha: float
    gamma: float
    n_steps: int
    bootstraps_time_limits: bool

    def n_added(self) -> int:
        return self.pool.ledger[0]["added"]

    def add(
        self,
        env: int,
        observation: np.ndarray,
        action: int,
        reward: float,
        next_observation: np.ndarray,
        forbidden: np.ndarray,
        terminated: bool,
        truncated: bool,
    ) -> None:
        ledger, pool, size = self.pool.ledger[0], self.pool, len(self.transitions)
        while ledger["added"] - ledger["dropped"] == size or pool.n_free() < 2:
            self.drop_oldest()
        slot = ledger["added"] % size
        ledger["added"] += 1
        new, before = self.transitions[slot], self.transitions[self.newest[env]]
        if self.newest[env] != NONE and _are_same(pool.rows[before["next_row"]], observation):
            new["row"], before["following"] = before["next_row"], slot
        else:
            new["row"] = pool.keep(observation)
        new["next_row"], new["following"] = pool.keep(next_observation), NONE
        new["action"], new["reward"] = action, reward
        pack(forbidden, self.forbidden[slot])
        new["ending"] = TRUNCATED if truncated else GOES_ON
        if terminated or (truncated and not self.bootstraps_time_limits):
            new["ending"] = TERMINATED
        self.newest[env] = NONE if terminated or truncated else slot
        self.tree.put(slot, ledger["largest_priority"])

    def drop_oldest(self) -> None:
        slot = self.pool.ledger[0]["dropped"] % len(self.transitions)
        self.pool.ledger[0]["dropped"] += 1
        self.tree.put(slot, 0.0)
        oldest = self.transitions[slot]
        self.pool.free(oldest["row"])
        if oldest["following"] == NONE:
            self.pool.free(oldest["next_row"])
            for env in range(len(self.newest)):
                if self.newest[env] == slot:
                    self.newest[env] = NONE

    def draw(self, stream: Stream, beta: float, batch: Batch) -> None:
        self.pick(stream, batch.masses, batch.slots)
        self.gather(beta, batch)

    def pick(self, stream: Stream, masses: np.ndarray, slots: np.ndarray) -> None:
        """One transition from each of as many equal shares of the total priority."""
        share = self.tree.total() / len(slots)
        for k in range(len(slots)):
            masses[k] = (k + stream.uniform()) * share
        self.tree.find(masses, slots)

    def gather(self, beta: float, batch: Batch) -> None:
        # A large buffer is not in the cache, so each loop starts fetching what the next will read.
        slots, smallest = batch.slots, self.tree.smallest()
        for k in range(len(slots)):
            prefetch(self.transitions, slots[k])
            prefetch(self.forbidden[slots[k]], 0)
        for k in range(len(slots)):
            prefetch(self.pool.rows[self.transitions[slots[k]]["row"]], 0)
            prefetch(self.pool.rows[self.transitions[slots[k]]["next_row"]], 0)
            batch.weights[k] = importance_weight(self.tree.priorities()[slots[k]], smallest, beta)
        for k in range(len(slots)):
            self.read(slots[k], batch, k)

    def read(self, slot: int, batch: Batch, k: int) -> None:
        """The n-step return stops early at an episode's end, and at its newest transition."""
        first = last = self.transitions[slot]
        rewards, discount = np.float64(first["reward"]), self.gamma
        for _ in range(self.n_steps - 1):
            if last["following"] == NONE:
                break
            slot = last["following"]
            last = self.transitions[slot]
            rewards += discount * np.float64(last["reward"])  # NumPy would multiply in float32
            discount *= self.gamma
        batch.actions[k], batch.rewards[k] = first["action"], rewards
        batch.discounts[k] = 0.0 if last["ending"] == TERMINATED else discount
        copy_row(self.pool.rows[first["row"]], batch.observations[k])
        copy_row(self.pool.rows[last["next_row"]], batch.next_observations[k])
        unpack(self.forbidden[slot], batch.forbidden[k])

    def reprioritize(self, slots: np.ndarray, errors: np.ndarray) -> None:
        if self.alpha == 0:
            return
        ledger = self.pool.ledger[0]
        for k in range(len(slots)):
            priority = priority_of(np.float64(errors[k]), self.alpha)
            ledger["largest_priority"] = max(ledger["largest_priority"], priority)
            self.tree.put(slots[k], priority)


@kernel
def priority_of(error: float, alpha: float) -> float:
    """Proportional prioritization (Schaul et al. 2016)."""
    return (abs(error) + PRIORITY_FLOOR) ** alpha


@kernel
def importance_weight(priority: float, smallest: float, beta: float) -> float:
    """(N * probability) ** -beta, over the largest such weight in the buffer."""
    return (smallest / priority) ** beta


@kernel
def copy_row(source: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = source[index]


@kernel
def are_finite(values: np.ndarray) -> bool:
    finite = True
    for index in range(len(values)):
        finite &= math.isfinite(values[index])
    return finite


@kernel
def _are_same(first: np.ndarray, second: np.ndarray) -> bool:
    # By their bits, since packed pixels may spell a NaN.
    first_bits, second_bits, same = first.view(np.int32), second.view(np.int32), True
    for index in range(len(first_bits)):
        same &= first_bits[index] == second_bits[index]
    return same
