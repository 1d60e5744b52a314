"""What one policy earns and where it goes, with or without a time limit."""

import math
from functools import cached_property

import numpy as np

from gym_rlsuite.exact import endless, graph
from gym_rlsuite.exact.bellman import BackupTable, mean_rewards, table_of
from gym_rlsuite.exact.envs import Task
from gym_rlsuite.exact.policies import Choices
from gym_rlsuite.exact.problem import Problem, problem_of
from gym_rlsuite.exact.visits import PolicyChain, chain_of, discounted, timed_visits
from gym_rlsuite.mdp import FiniteMDP


def never_ends(task: Task) -> bool:
    """Whether there is no time limit, and no policy can end an episode."""
    if task.time_limit is not None:
        return False
    return not graph.reachable(problem_of(table_of(task.mdp), 1.0), task.mdp.n_states)[-1]


class Play:
    """One policy on one MDP. Within a time limit its chain is stepped forward, and else solved."""

    def __init__(
        self, mdp: FiniteMDP, time_limit: int | None, choices: Choices, gamma: float
    ) -> None:
        self.mdp = mdp
        self.time_limit = time_limit
        self.choices = choices
        self.gamma = gamma

    @cached_property
    def table(self) -> BackupTable:
        """A masked action that the policy takes anyway has its outcomes, as it has in `step`."""
        table, (actions, weights) = table_of(self.mdp), self.choices
        if self.mdp.action_mask is None:
            return table
        allowed, (states, columns) = self.mdp.action_mask.copy(), np.nonzero(weights)
        allowed[states, actions[states, columns]] = True
        return table._replace(reward=mean_rewards(self.mdp)).only(allowed)

    def values(self) -> np.ndarray:
        """A vector of values as `bellman` lays it out. The time limit plays no part."""
        chain = endless.policy_chain(self.table, self.gamma, *self.choices)
        return np.append(endless.chain_values(chain), 0)

    def expected_return(self) -> float:
        if self.time_limit is None:
            return float(endless.chain_values(self._endless(self.table, self.gamma))[-1])
        return float(self._timed_visits @ self._timed.reward)

    def success_probability(self) -> float:
        """NaN if the env does not say what a success is."""
        if not self.mdp.knows_success:
            return math.nan
        if self.time_limit is None:
            successes = mean_rewards(self.mdp, 1.0 * (self.mdp.terminated & self.mdp.success))
            chain = self._endless(self.table._replace(reward=successes), 1.0)
            return min(float(endless.chain_values(chain)[-1]), 1.0)
        is_discounted = self.gamma < 1
        visits = timed_visits(self._timed, self.time_limit) if is_discounted else self._timed_visits
        return min(float(visits @ self._timed.success), 1.0)

    def visits(self) -> np.ndarray:
        """By state, the expected number of visits in an episode, discounted by gamma."""
        if self.time_limit is None:
            return endless.chain_visits(self._endless(self.table, self.gamma))[:-1]
        return np.bincount(self._timed.state, self._timed_visits, self.mdp.n_states)

    def _endless(self, table: BackupTable, gamma: float) -> Problem:
        return endless.from_start(endless.policy_chain(table, gamma, *self.choices))

    @cached_property
    def _timed(self) -> PolicyChain:
        return chain_of(self.mdp, self.choices)

    @cached_property
    def _timed_visits(self) -> np.ndarray:
        assert self.time_limit is not None
        return timed_visits(discounted(self._timed, self.gamma), self.time_limit)
