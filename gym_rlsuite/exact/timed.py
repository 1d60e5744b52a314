"""The optimum within a time limit, and proofs that a generous limit changes nothing."""

import numpy as np

from gym_rlsuite.exact.bellman import START, sweep
from gym_rlsuite.exact.planner import Planner
from gym_rlsuite.exact.solver import TOLERANCE

_SWEEPS_PER_PROOF = 32


def timed_optimum(planner: Planner, time_limit: int) -> float:
    """The best return from the start within `time_limit` steps, by backward induction."""
    table = planner.table
    unlimited = planner.quick_optimum() if planner.cost > 0 else None
    old, new = table.values(0.0), table.values(0.0)
    policy = np.empty(planner.n_states, np.int64)
    for done in range(time_limit):
        left = time_limit - done
        if unlimited is not None and done % _SWEEPS_PER_PROOF == 0:
            if _gap_closes(planner, unlimited, old, left):
                return unlimited[START]
            if done == 0 and _luck_cannot_matter(planner, unlimited, left):
                return unlimited[START]
        change = sweep(table, planner.gamma, old, new, policy)
        old, new = new, old
        # No later change can be larger than this one.
        if change * (left - 1) <= TOLERANCE * min(abs(old[START]), 1):
            break
    return old[START]


def _gap_closes(planner: Planner, unlimited: np.ndarray, values: np.ndarray, left: int) -> bool:
    """Whether `left` more sweeps would take `values` to `unlimited`.

    Where every step costs, each sweep closes at least cost / worst value of the relative gap.
    """
    worst = max(-unlimited.min(), planner.cost)
    gap = 1 - (values[:START][planner.is_live] / unlimited[:START][planner.is_live]).min()
    return gap * (1 - planner.cost / worst) ** left <= TOLERANCE


def _luck_cannot_matter(planner: Planner, unlimited: np.ndarray, time_limit: int) -> bool:
    """Whether no likely run of bad luck uses up the spare steps (the Azuma-Hoeffding inequality).

    This covers long routes on which one step's outcome is worth little, such as mild crashes.
    """
    table, worst = planner.table, -unlimited.min()
    spare = planner.cost * time_limit - worst
    if planner.gamma < 1 or spare <= 0:
        return False
    following, firsts = unlimited[table.target], table.offsets[:-1].astype(np.int64)
    spreads = np.maximum.reduceat(following, firsts) - np.minimum.reduceat(following, firsts)
    luck = max(spreads.max() + 2 * np.ptp(unlimited[table.start_states]), planner.cost)
    slope = 4 * spare / (time_limit * luck**2)
    return np.exp(-slope * spare / 2) / slope <= TOLERANCE * worst
