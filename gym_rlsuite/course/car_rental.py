"""Jack's car rental, from Sutton and Barto's Example 4.2."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import special

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.outcomes import mdp_of_outcomes

RENT = 10.0


class CarRentalEnv(FiniteEnv):
    """Each night, move cars between two lots to meet the next day's Poisson requests.

    Observation: the cars at the first lot and at the second, each up to `max_cars`. Further cars
    leave the problem. Both lots start half full.
    Action: `max_move` plus the cars moved from the first lot to the second. Moving more cars
    than a lot has is masked, and moves those that it has.
    Reward: 10 for a rental, less `move_cost` for a move. The rentals are their expected number,
    given the cars in the morning and in the evening, which leaves every value as it is.
    Ending: never.

    Exercise 4.7 is `free_moves=1, parking_cost=4`: so many moves to the second lot are free, and
    a lot with over `max_cars / 2` cars after the moves costs that much.
    """

    has_goal = False

    def __init__(
        self,
        max_cars: int = 20,
        max_move: int = 5,
        requests: Sequence[float] = (3, 4),
        returns: Sequence[float] = (3, 2),
        move_cost: float = 2.0,
        free_moves: int = 0,
        parking_cost: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        self.max_cars = checks.integer("max_cars", max_cars, 1, 30)
        self.max_move = checks.integer("max_move", max_move, 0, 30)
        self.requests, self.returns = _means("requests", requests), _means("returns", returns)
        self.move_cost = checks.number("move_cost", move_cost)
        self.free_moves = checks.integer("free_moves", free_moves)
        self.parking_cost = checks.number("parking_cost", parking_cost)
        lots = tuple(zip(self.requests, self.returns, strict=True))
        costs = self.move_cost, self.free_moves, self.parking_cost
        cars, moves = range(self.max_cars + 1), range(-self.max_move, self.max_move + 1)
        axes = ("Cars at the first lot", cars), ("Cars at the second lot", cars)
        self.geometry = Geometry.plane(*axes, actions=moves, action_label="Cars moved")
        super().__init__(_rental(self.max_cars, self.max_move, lots, *costs), render_mode)


def _means(name: str, means: Sequence[float]) -> tuple[float, ...]:
    if np.shape(means) != (2,):
        raise ValueError(f"{name} must be a daily mean for each of the two lots, not {means!r}")
    return tuple(checks.number(name, mean, 0) for mean in means)


@functools.lru_cache(maxsize=2)
def _rental(
    max_cars: int,
    max_move: int,
    lots: tuple[tuple[float, float], ...],
    move_cost: float,
    free_moves: int,
    parking_cost: float,
) -> FiniteMDP:
    sizes = max_cars + 1, max_cars + 1
    first, second = np.indices(sizes).reshape(2, -1, 1)
    asked = np.arange(-max_move, max_move + 1)
    moved = np.clip(asked, -second, first)
    mornings = np.minimum([first - moved, second + moved], max_cars)
    cost = move_cost * np.abs(moved - np.clip(moved, 0, free_moves))
    cost += parking_cost * (mornings > max_cars / 2).sum(axis=0)
    # These arrays are indexed [state, action, cars at the first lot, cars at the second].
    (p_1, rented_1), (p_2, rented_2) = (
        _day(max_cars, *lot)[:, morning] for lot, morning in zip(lots, mornings, strict=True)
    )
    probability = p_1[..., None] * p_2[..., None, :]
    reward = (RENT * rented_1 - cost[..., None])[..., None] + RENT * rented_2[..., None, :]
    return mdp_of_outcomes(
        probability.reshape(*moved.shape, -1),
        np.arange(len(first)),
        reward.reshape(*moved.shape, -1),
        start=((first == max_cars // 2) & (second == max_cars // 2)).ravel(),
        sizes=sizes,
        action_mask=moved == asked,
    )


def _day(max_cars: int, requests: float, returns: float) -> np.ndarray:
    """By one lot's cars in the morning and the evening: the probability, and the mean rentals."""
    probability, rentals = day = np.zeros((2, max_cars + 1, max_cars + 1))
    for morning in range(max_cars + 1):
        for rented, share in enumerate(_capped_poisson(requests, morning)):
            left = morning - rented
            evenings = share * _capped_poisson(returns, max_cars - left)
            probability[morning, left:] += evenings
            rentals[morning, left:] += evenings * rented
    np.divide(rentals, probability, out=rentals, where=probability > 0)
    return day


def _capped_poisson(mean: float, cap: int) -> np.ndarray:
    """The distribution of the smaller of a Poisson draw and `cap`."""
    below = np.arange(cap)
    masses = np.exp(special.xlogy(below, mean) - mean - special.gammaln(below + 1))
    return np.append(masses, special.pdtrc(cap - 1, mean) if cap else 1.0)
