"""The optimum of one table at one discount, and the steps that the planning agents take to it."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from gym_rlsuite.exact import graph
from gym_rlsuite.exact.bellman import (
    EPSILON,
    START,
    BackupTable,
    action_values,
    error_bound,
    follow,
    largest_size,
    live_states,
    room_for_policy,
    sweep,
)
from gym_rlsuite.exact.endless import chain_values, policy_chain
from gym_rlsuite.exact.linear import IllConditioned
from gym_rlsuite.exact.problem import Problem, problem_of
from gym_rlsuite.exact.solver import (
    NEGLIGIBLE,
    RELATIVE_TOLERANCE,
    TOLERANCE,
    Optimum,
    optimum_of,
    quickest_pairs,
)

_MOST_ROUNDS = 100  # of sweeps, before linear algebra takes over
_POLICY_SWEEPS = 8, 32  # in a round: few while the policy still changes much, then more
_SETTLED = 1e-6  # of a value
_TIE = 1e-13


class Planner:
    """Solves one table. Values are laid out as in `bellman`; a policy has an action per state."""

    def __init__(self, table: BackupTable, gamma: float, tolerance: float = TOLERANCE) -> None:
        self.table = table
        self.gamma = gamma
        self.tolerance = tolerance
        self.n_states, self.n_actions = table.reward.shape
        self.is_live = live_states(table)
        # The least that a step costs.
        self.cost = -float(table.reward.max(initial=-np.inf, where=self.is_live[:, None]))

    @property
    def sweeps_bound_error(self) -> bool:
        """Whether there is a discount or a cost at every step. If not, sweeps prove nothing."""
        return self.gamma < 1 or self.cost > 0

    @cached_property
    def optimum(self) -> np.ndarray:
        """The optimal values, proved to be within the tolerance."""
        return self._swept if self._swept is not None else np.append(self._solved.values, 0)

    def quick_optimum(self) -> np.ndarray | None:
        """`optimum`, unless floats cannot prove it."""
        if self._swept is None:
            with suppress(IllConditioned):
                return np.append(optimum_of(self._problem, self.tolerance, slow=False).values, 0)
        return self._swept

    def start_value(self) -> float:
        """The optimum at the start, on which states that cannot be reached have no bearing."""
        if self._swept is not None:
            return float(self._swept[START])
        solved = optimum_of(self._problem, self.tolerance, self.n_states)
        if solved.is_shaped:
            self._checked_policy(solved)
        return float(solved.values[-1])

    @cached_property
    def optimal_policy(self) -> np.ndarray:
        """A policy that earns `optimum`. Of equally good actions, those that finish soonest."""
        if self._swept is not None:  # the sweeps' bound holds for the greedy policy's values too
            return self._greedy(self.action_values(self._swept))
        return self._checked_policy(self._solved)

    def error(self, values: np.ndarray) -> float:
        """The furthest that any of `values` is from the optimum."""
        differs = values != self.optimum
        return float(np.abs(values[differs] - self.optimum[differs]).max(initial=0))

    def pessimistic_values(self) -> np.ndarray:
        """Low initial values, from which the first route found to the goal spreads in one sweep."""
        worst = self.table.reward.min(initial=0, where=self.table.reward > -np.inf)
        return self.table.values(worst / max(1 - self.gamma, 1 / self.n_states))

    def sweep(self, values: np.ndarray, policy: np.ndarray) -> tuple[float, float]:
        """One sweep of value iteration, in place: the largest change, and the error's bound."""
        change = sweep(self.table, self.gamma, values, values, policy)
        return change, error_bound(change, self.gamma, self.cost, values)

    def action_values(self, values: np.ndarray) -> np.ndarray:
        return action_values(self.table, self.gamma, values)

    def evaluate(self, policy: np.ndarray, *, slow: bool = True) -> np.ndarray:
        """A policy's values. Without `slow`, `IllConditioned` where floats cannot prove them."""
        chain = policy_chain(self.table, self.gamma, policy[:, None], np.ones((self.n_states, 1)))
        return np.append(chain_values(chain, slow=slow, unsettled=-np.inf), 0)

    def improve(self, policy: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Switch to each action that is clearly better than `policy`, which is worth `values`."""
        q_values = self.action_values(values)
        is_kept = self.losses(values, q_values)[np.arange(self.n_states), policy] <= 0
        return np.where(is_kept, policy, q_values.argmax(axis=1))

    def losses(self, values: np.ndarray, q_values: np.ndarray) -> np.ndarray:
        """How much worse than the best each of `q_values` is. Within rounding, exactly zero."""
        best = self.action_values(values).max(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            loss = best - q_values
        is_real = np.abs(loss) > RELATIVE_TOLERANCE * self._sizes(values)[:, None]
        return np.where(is_real & (best > -np.inf), loss, 0.0)

    def first_policy(self, values: np.ndarray) -> np.ndarray:
        """A policy to improve on: greedy, except where that could never finish."""
        greedy = self._greedy(self.action_values(values))
        if self.gamma < 1:
            return greedy
        problem = self._problem
        safe = graph.safe_pairs(problem, graph.every_pair(problem))
        is_greedy = problem.origin % self.n_actions == np.append(greedy, 0)[problem.owner]
        finishing, _ = graph.lead_to(problem, safe & is_greedy, graph.the_end(problem))
        _, pairs = graph.lead_to(problem, safe, finishing)
        return self._with_pairs(greedy, problem.origin[pairs[pairs != graph.NO_PAIR]])

    def greedy_policy(self, q_values: np.ndarray) -> np.ndarray:
        """The best actions. Where ties could make it wander, those that finish soonest."""
        greedy = self._greedy(q_values)
        # A cost that is lost in rounding does not stop a policy from waiting for ever.
        if self.gamma < 1 or self.cost > _TIE * largest_size(q_values):
            return greedy
        tied = np.flatnonzero(self._ties(q_values))
        return self._with_pairs(greedy, self._quickest(tied, np.empty(0, int)))

    @cached_property
    def _problem(self) -> Problem:
        return problem_of(self.table, self.gamma)

    @cached_property
    def _solved(self) -> Optimum:
        return optimum_of(self._problem, self.tolerance)

    @cached_property
    def _swept(self) -> np.ndarray | None:
        """Modified policy iteration (Puterman and Shin, 1978), if it soon proves its answer."""
        if not self.sweeps_bound_error:
            return None
        values, policy = self.pessimistic_values(), np.empty(self.n_states, np.int64)
        loosest, room = max(self.tolerance, TOLERANCE), room_for_policy(self.table)
        fewest, most = _POLICY_SWEEPS
        for done in range(_MOST_ROUNDS):
            before = values.copy()
            change, error = self.sweep(values, policy)
            size = largest_size(values)
            if error <= self.tolerance * min(size, 1) or change <= 4 * EPSILON * size:
                # By a least cost, each value's error is in proportion to that value.
                is_relative = self.gamma == 1 and error <= RELATIVE_TOLERANCE * size
                if error > loosest * min(size, 1) and not is_relative:
                    return None
                # A value far below the tolerance must settle too, or its action would be arbitrary.
                if (np.abs(values - before) <= _SETTLED * np.abs(values)).all():
                    return values
            follow(self.table, self.gamma, values, policy, min(max(done, fewest), most), room)
        return None

    def _sizes(self, values: np.ndarray) -> np.ndarray:
        """By state, the size of the terms of its best backup: the scale of its rounding error."""
        magnitudes = self.table._replace(reward=np.abs(self.table.reward))
        terms = action_values(magnitudes, self.gamma, np.abs(values))
        return terms[np.arange(self.n_states), self.action_values(values).argmax(axis=1)]

    def _checked_policy(self, solved: Optimum) -> np.ndarray:
        """A policy that is evaluated afresh and earns the solved values, or a `ValueError`."""
        best = np.append(np.where(np.isnan(solved.values), -np.inf, solved.values), 0)
        q_values, sizes = self.action_values(best), self._sizes(best)
        rounding = 2 * RELATIVE_TOLERANCE * sizes + solved.is_shaped * TOLERANCE + NEGLIGIBLE
        fallback = self._with_pairs(self._greedy(q_values), solved.resting)
        candidates = [(solved.pairs, np.full(self.n_states, max(self.tolerance, TOLERANCE)))]
        if self.gamma == 1:  # actions that only seem to tie may be quicker, but losses can add up
            tied = np.append(solved.pairs, np.flatnonzero(self._ties(q_values)))
            candidates.insert(0, (tied, self.tolerance * np.minimum(sizes, 1)))
        for origins, allowed in candidates:
            least = best[:START] - 2 * allowed - rounding
            policy = self._with_pairs(fallback, self._quickest(origins, solved.resting))
            earned = self.evaluate(policy)[:START]
            if (earned >= least).all():
                return policy
        state = (earned < least).argmax()
        raise ValueError(
            f"No exact answer: the value of state {state} is between {earned[state]} and "
            f"{best[state]}. Use a gamma below 1, or a time limit"
        )

    def _greedy(self, q_values: np.ndarray) -> np.ndarray:
        """The best actions. Where all are worth minus infinity, still one that the mask allows."""
        greedy = q_values.argmax(axis=1)
        is_lost = q_values[np.arange(self.n_states), greedy] == -np.inf
        greedy[is_lost] = self.table.reward[is_lost].argmax(axis=1)
        return greedy

    def _ties(self, q_values: np.ndarray) -> np.ndarray:
        best = q_values.max(axis=1, keepdims=True)
        return (q_values >= best - _TIE * np.abs(best)) & (q_values > -np.inf)

    def _quickest(self, origins: np.ndarray, resting: np.ndarray) -> np.ndarray:
        problem = self._problem
        pairs = np.isin(problem.origin, np.append(origins, self.table.reward.size))
        may_rest = graph.owners(problem, np.isin(problem.origin, resting))
        return quickest_pairs(problem, pairs, may_rest)

    def _with_pairs(self, policy: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """`policy`, but for the actions of those pairs. The start's own pair is no action."""
        states, actions = np.divmod(origins[origins < self.table.reward.size], self.n_actions)
        policy = policy.copy()
        policy[states] = actions
        return policy
