"""What both back ends do around the network: store steps, explore, and say when to learn."""

import math
from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import kernel_methods
from gym_rlsuite.streams import Stream
from rlsuite_agents.core.clock import Clock
from rlsuite_agents.core.learner import BAD_OBSERVATION, BAD_REWARD
from rlsuite_agents.deep.replay import Batch, Replay, are_finite, copy_row

GREEDY = -1

COUNTS = np.dtype(
    [
        ("rounds", np.int64),  # steps of every sub-environment
        ("rollout_rounds", np.int64),  # these two since learning was last due
        ("rollout_episodes", np.int64),
        ("updates", np.int64),
        ("loss", np.float64),  # the mean over the latest updates
    ]
)


class Cadence(NamedTuple):
    """When to learn, from SB3's settings. A *round* is one step of every sub-environment."""

    learning_starts: int
    rollout_rounds: float  # `train_freq` is one of these two, and the other is infinite
    rollout_episodes: float
    gradient_steps: int
    target_rounds: int  # between updates of the target network


@kernel_methods
class Routine(NamedTuple):
    replay: Replay
    clock: Clock
    stream: Stream
    cadence: Cadence
    counts: np.ndarray
    observations: np.ndarray  # by sub-environment: the row that it acts on,
    forbidden: np.ndarray  # the actions that it may not take there,
    actions: np.ndarray  # and the action that it took
    uses_masks: bool
    saw_masks: np.ndarray  # whether an action has ever been forbidden
    n_numbers: int  # the floats in a row, which come before its images
    n_actions: int
    first_beta: float

    def begin(self, env: int, row: np.ndarray) -> int:
        """Take the observation to act on. Return 0, or a fault."""
        copy_row(row, self.observations[env])
        return 0 if are_finite(row[: self.n_numbers]) else BAD_OBSERVATION

    def record(
        self, env: int, reward: float, row: np.ndarray, terminated: bool, truncated: bool
    ) -> int:
        """Store a step, whose mask is already in `forbidden`. Return 0, or a fault."""
        if not math.isfinite(reward):
            return BAD_REWARD
        if not are_finite(row[: self.n_numbers]):
            return BAD_OBSERVATION
        before, action = self.observations[env], self.actions[env]
        self.replay.add(
            env, before, action, reward, row, self.forbidden[env], terminated, truncated
        )
        copy_row(row, before)
        self.clock.tick(terminated or truncated)
        self.counts[0]["rollout_episodes"] += terminated or truncated
        return 0

    def end_round(self) -> tuple[bool, int]:
        """Whether the target network is due to move, and how many updates are due after that."""
        counts, cadence, updates = self.counts[0], self.cadence, 0
        counts["rounds"] += 1
        counts["rollout_rounds"] += 1
        if (
            counts["rollout_rounds"] >= cadence.rollout_rounds
            or counts["rollout_episodes"] >= cadence.rollout_episodes
        ):
            if self.replay.n_added() > cadence.learning_starts:
                steps = counts["rollout_rounds"] * len(self.actions)
                updates = steps if cadence.gradient_steps < 0 else cadence.gradient_steps
            counts["rollout_rounds"] = counts["rollout_episodes"] = 0
        return counts["rounds"] % cadence.target_rounds == 0, updates

    def warms_up(self) -> bool:
        """A network that has learned nothing yet is not asked for actions."""
        is_untrained = self.counts[0]["updates"] == 0
        return is_untrained and self.replay.n_added() < self.cadence.learning_starts

    def explore(self, warms_up: bool) -> bool:
        """Give each sub-environment a random action, or GREEDY. Return whether any got GREEDY."""
        is_any_greedy = False
        for env in range(len(self.actions)):
            forbidden, n_allowed, action = self.forbidden[env], self.n_actions, GREEDY
            for each in range(self.n_actions):
                n_allowed -= forbidden[each]
            self.saw_masks[0] |= n_allowed < self.n_actions
            if warms_up or self.stream.uniform() < self.clock.exploration():
                skips = self.stream.below(n_allowed)
                while skips >= 0:
                    action += 1
                    skips -= not forbidden[action]
            self.actions[env] = action
            is_any_greedy |= action == GREEDY
        return is_any_greedy

    def beta(self) -> float:
        return self.first_beta + (1 - self.first_beta) * self.clock.progress()

    def draw_batch(self, batch: Batch) -> None:
        self.replay.draw(self.stream, self.beta(), batch)
        for k in range(0 if self.uses_masks else len(batch.forbidden)):
            for action in range(self.n_actions):
                batch.forbidden[k, action] = False

    def take_learning_rate(self) -> float:
        """The rate for the updates that are about to be made."""
        rate = self.clock.learning_rate()
        self.clock.reading[0]["last_learning_rate"] = rate
        return rate

    def count_update(self, loss: float, earlier: int) -> None:
        """`earlier` is how many of this group of `gradient_steps` updates came before."""
        counts = self.counts[0]
        counts["updates"] += 1
        counts["loss"] = (counts["loss"] * earlier + loss) / (earlier + 1)
