"""Value iteration and policy iteration on one table, right at every discount up to 1."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from gym_rlsuite.exact.bellman import (
    START,
    BackupTable,
    action_values,
    error_bound,
    follow,
    largest_size,
    live_states,
    sweep,
)
from gym_rlsuite.exact.endings import STOP, Endings, always_ends, endings_of, finishing_policy

TOLERANCE = 1e-10
_ROUNDING = 1e-12  # values this close, for their size, are equal
_WORST_ROUNDING = 1e-8
_MOST_ROUNDS = 200  # of sweeps, before linear algebra takes over
_POLICY_SWEEPS = 4  # in each round; all of them cost about what one full sweep does


class Planner:
    """Values are vectors as `bellman` lays them out; policies have an action per state."""

    def __init__(self, table: BackupTable, gamma: float) -> None:
        self.table = table
        self.gamma = gamma
        self.n_states = len(table.reward)
        self.is_live = live_states(table)
        self.cost = -float(table.reward[self.is_live].max())  # the least that a step costs

    @property
    def sweeps_bound_error(self) -> bool:
        """Whether waiting costs something. If not, a policy can be greedy and never finish."""
        return self.gamma < 1 or self.cost > 0

    @cached_property
    def endings(self) -> Endings:
        return endings_of(self.table)

    @cached_property
    def optimum(self) -> np.ndarray:
        return self.optimal_values()

    def initial_values(self, value: float) -> np.ndarray:
        """`value` everywhere, but for what sweeps cannot find out without a discount."""
        if self.gamma < 1:
            return self.table.values(value)
        known = [self.endings.is_doomed, self.endings.can_rest]
        return self.table.values(np.select(known, [-np.inf, 0], value))

    def pessimistic_values(self) -> np.ndarray:
        """A quick start for sweeps: the first way that is found to the goal is believed at once."""
        worst = self.table.reward.min(initial=0, where=self.table.reward > -np.inf)
        return self.initial_values(worst / max(1 - self.gamma, 1 / self.n_states))

    def sweep(self, values: np.ndarray, policy: np.ndarray) -> tuple[float, float]:
        """One sweep of value iteration, in place: the largest change, and the error's bound."""
        change = sweep(self.table, self.gamma, values, values, policy)
        return change, error_bound(change, self.gamma, self.cost, values)

    def action_values(self, values: np.ndarray) -> np.ndarray:
        return action_values(self.table, self.gamma, values)

    def optimal_values(self, tolerance: float = TOLERANCE) -> np.ndarray:
        """Modified policy iteration (Puterman and Shin, 1978), or where that is slow, Howard's."""
        values, policy = self.pessimistic_values(), np.empty(self.n_states, np.int64)
        for _ in range(_MOST_ROUNDS):
            change, error = self.sweep(values, policy)
            if error <= tolerance:
                return values
            if change <= np.spacing(largest_size(values)) * 4:
                if self.sweeps_bound_error:
                    return values  # floats hold no more
                break
            for _ in range(_POLICY_SWEEPS):
                follow(self.table, self.gamma, values, policy)
        return self._iterate(self.first_policy(values))

    def first_policy(self, values: np.ndarray) -> np.ndarray:
        """A policy to improve on: greedy, as far as its values stay finite. It may `STOP`."""
        q_values = self.action_values(values)
        if self.gamma < 1:
            return q_values.argmax(axis=1)
        self._refuse_endless_gain_when_doomed()
        return self._finishing_policy(q_values)

    def evaluate(self, policy: np.ndarray) -> np.ndarray:
        """The values of a policy that ends or `STOP`s: the solution of V = r + gamma P V."""
        table, size = self.table, self.n_states + 2
        moving = np.flatnonzero(policy != STOP)
        pairs = moving * table.reward.shape[1] + policy[moving]
        by_pair = sparse.csr_array(
            (table.probability, table.target, table.offsets), (table.reward.size, size)
        )
        steps = by_pair[pairs].tocoo()
        rows = np.append(moving[steps.row], np.full(len(table.start_states), self.n_states))
        columns = np.append(steps.col, table.start_states)
        weights = np.append(self.gamma * steps.data, table.start_probability)
        system = sparse.eye_array(size) - sparse.coo_array((weights, (rows, columns)), (size, size))
        rewards = np.zeros(size)
        rewards[moving] = table.reward.ravel()[pairs]
        values = spsolve(system.tocsc(), rewards)[:START]
        if self.gamma == 1:
            values[self.endings.is_doomed] = -np.inf
        return table.values(values)

    def improve(self, policy: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Switch to each action that is strictly better than `policy`, which is worth `values`."""
        q_values = self.action_values(values)
        best, greedy = q_values.max(axis=1), q_values.argmax(axis=1)
        # Strict improvements can close a loop only if it pays, or if rounding made them seem so.
        for margin in (_ROUNDING, _WORST_ROUNDING):
            better = values[:START] + margin * largest_size(values)
            improved = np.where(best > better, greedy, policy)
            if self.gamma < 1:
                return improved
            improved[self.endings.can_rest & (better < 0)] = STOP
            if always_ends(self.table, improved):
                return improved
        raise ValueError(
            "The best return is infinite, because a loop that never ends keeps paying. "
            "Use a gamma below 1, or a time limit"
        )

    def greedy_policy(self, q_values: np.ndarray) -> np.ndarray:
        """The best actions. Where ties could make it wander, those that finish soonest."""
        greedy = q_values.argmax(axis=1)
        if self.gamma == 1:  # where all is lost, still keep to the mask
            doomed = self.endings.is_doomed
            greedy[doomed] = self.table.reward[doomed].argmax(axis=1)
        if self.sweeps_bound_error:
            return greedy
        policy = self._finishing_policy(q_values)
        stopping = np.where(self.endings.can_rest, self.endings.resting.argmax(axis=1), greedy)
        policy = np.where(policy == STOP, stopping, policy)
        tied = (losses(q_values) == 0) & self.endings.safe
        hurried = Planner(self.table._replace(reward=np.where(tied, -1.0, -np.inf)), 1.0)
        steps = hurried.action_values(hurried.optimal_values(1e-3))
        return np.where(steps.max(axis=1) > -np.inf, steps.argmax(axis=1), policy)

    def _finishing_policy(self, q_values: np.ndarray) -> np.ndarray:
        best = q_values.max(axis=1)
        has_more_to_gain = best > _ROUNDING * largest_size(best)
        return finishing_policy(self.table, self.endings, losses(q_values) == 0, has_more_to_gain)

    def _iterate(self, policy: np.ndarray) -> np.ndarray:
        tried = set()  # rounding can make two equal policies each look better than the other
        while (fingerprint := hash(policy.tobytes())) not in tried:
            tried.add(fingerprint)
            values = self.evaluate(policy)
            policy = self.improve(policy, values)
        return values

    def _refuse_endless_gain_when_doomed(self) -> None:
        """Raise if a state with no way out is worth plus infinity, rather than minus."""
        doomed = self.endings.is_doomed
        if (self.table.reward[doomed] > 0).any():
            free = Planner(self.table.only(doomed[:, None]), 1.0)
            anywhere = np.ones_like(self.endings.safe)
            free.endings = Endings(resting=anywhere, safe=anywhere)
            free._iterate(np.full(self.n_states, STOP))


def losses(q_values: np.ndarray, best: np.ndarray | None = None) -> np.ndarray:
    """How much worse than the best each action is. Within the solver's error, exactly zero."""
    best = q_values.max(axis=1) if best is None else best
    with np.errstate(invalid="ignore"):
        loss = best[:, None] - q_values
    is_real = (np.abs(loss) > 10 * _ROUNDING * largest_size(best)) & (best[:, None] > -np.inf)
    return np.where(is_real, loss, 0.0)
