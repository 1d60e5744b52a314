"""The access-control queuing task of Sutton and Barto's Example 10.2."""

import functools

import numpy as np
from scipy.special import binom

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.outcomes import mdp_of_outcomes

PAYMENTS = (1, 2, 4, 8)
"""By priority."""


class AccessControlEnv(FiniteEnv):
    """Give a server to the customer at the head of the queue, or keep it for a better one.

    Observation: (the customer's priority from 0 to 3, free servers). All servers start free.
    Action: reject or accept. With no server free, both reject.
    Reward: an accepted customer pays 1, 2, 4 or 8, by priority.
    Ending: never. After each choice, each busy server becomes free with `free_probability`.
    """

    has_goal = False

    def __init__(
        self, n_servers: int = 10, free_probability: float = 0.06, render_mode: str | None = None
    ) -> None:
        self.n_servers = checks.integer("n_servers", n_servers, 1, 500)
        self.free_probability = checks.number("free_probability", free_probability, 0, 1)
        axes = ("Priority", PAYMENTS), ("Free servers", range(self.n_servers + 1))
        self.geometry = Geometry.plane(*axes, actions=["reject", "accept"])
        super().__init__(_queue(self.n_servers, self.free_probability), render_mode)


@functools.lru_cache(maxsize=4)
def _queue(n_servers: int, p: float) -> FiniteMDP:
    sizes = len(PAYMENTS), n_servers + 1
    priority, free = np.indices(sizes).reshape(2, -1)
    is_served = np.outer(free > 0, [False, True])[..., None]
    # There is an outcome for each next state.
    still_free = free[:, None, None] - is_served
    busy, freed = n_servers - still_free, np.maximum(free - still_free, 0)
    probability = (free >= still_free) * binom(busy, freed) * p**freed * (1 - p) ** (busy - freed)
    return mdp_of_outcomes(
        probability / len(PAYMENTS),
        np.arange(len(free)),
        is_served * np.take(PAYMENTS, priority)[:, None, None],
        start=free == n_servers,
        sizes=sizes,
    )
