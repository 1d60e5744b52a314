"""Finds every state that the car can reach, and writes the rules out as a `FiniteMDP`."""

import functools
import math
from typing import NamedTuple

import numpy as np

from gym_rlsuite.dynamics import RESTART
from gym_rlsuite.grids.grid import FINISH, START, WALL, Grid
from gym_rlsuite.jit import compiled, kernel_methods
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.outcomes import multi_discrete
from gym_rlsuite.racetrack.dynamics import COAST, N_ACTIONS, Limits, RaceCar, accelerate, drive

MAX_STATES = 5_000_000
_NONE = -1


@kernel_methods
class CarNumbers(NamedTuple):
    """Numbers cars in the order in which they are first seen. A hash table with chains.

    An array over all positions and velocities would be far larger than the reachable part.
    """

    width: int
    n_speeds: int
    total: np.ndarray
    cars: np.ndarray
    newest_in_bucket: np.ndarray
    older_in_bucket: np.ndarray

    def car(self, state: int) -> RaceCar:
        row = self.cars[state]
        return RaceCar(row[0], row[1], row[2], row[3])

    def number(self, car: RaceCar) -> int:
        key = ((car.y * self.width + car.x) * self.n_speeds + car.vy) * self.n_speeds + car.vx
        bucket = key % len(self.newest_in_bucket)
        state = self.newest_in_bucket[bucket]
        while state != _NONE and self.car(state) != car:
            state = self.older_in_bucket[state]
        if state == _NONE:
            state = self.total[0]
            self.total[0] += 1
            for axis in range(4):
                self.cars[state, axis] = car[axis]
            self.older_in_bucket[state] = self.newest_in_bucket[bucket]
            self.newest_in_bucket[bucket] = state
        return state


@functools.lru_cache(maxsize=4)
def racetrack_mdp(track: Grid, is_harsh: bool, failure: float, limits: Limits) -> FiniteMDP:
    """States are numbered breadth first from the start cells, so the finish comes late."""
    track.require_route(from_every_start=not is_harsh)
    cars, successors = _reachable(track, is_harsh, limits)
    is_finished = track.cells[cars[:, 1], cars[:, 0]] == FINISH
    if not is_finished.any():
        raise track.error("the finish cannot be reached by driving only up and to the right")
    outcomes = _outcomes(successors, is_finished, failure)
    is_start = np.arange(len(cars)) < np.count_nonzero(track.cells == START)
    max_speed, n_speeds = limits.max_speed, 2 * limits.max_speed + 1
    return FiniteMDP(
        **outcomes._asdict(),
        success=outcomes.terminated,
        start=is_start / is_start.sum(),
        observations=cars + np.array([0, 0, max_speed, max_speed]),
        observation_space=multi_discrete(track.width, track.height, n_speeds, n_speeds),
    )


def _reachable(track: Grid, is_harsh: bool, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """Each state's car, and the state that each action leads to when it works."""
    # Reaching speed v takes v (v - 1) / 2 cells, so the track limits the speed too.
    n_speeds = 2 * min(limits.max_speed, math.isqrt(2 * max(track.width, track.height)) + 1) + 1
    most = min(int(np.count_nonzero(track.cells != WALL)) * n_speeds**2, MAX_STATES)
    numbers = CarNumbers(
        track.width,
        n_speeds,
        total=np.zeros(1, np.int64),
        cars=np.empty((most + N_ACTIONS, 4), np.int64),
        newest_in_bucket=np.full(2 * most + 1, _NONE, np.int32),
        older_in_bucket=np.empty(most + N_ACTIONS, np.int32),
    )
    successors = np.empty((most, N_ACTIONS), np.int32)
    count = _explore(track.cells, is_harsh, limits, numbers, successors)
    if count > most:
        raise track.error(
            f"the track has more than {MAX_STATES:,} reachable states. "
            "Make it narrower or shorter, or lower max_speed."
        )
    return numbers.cars[:count], successors[:count]


@compiled
def _explore(
    cells: np.ndarray, is_harsh: bool, limits: Limits, numbers: CarNumbers, successors: np.ndarray
) -> int:
    """Fill `successors` in and count the states. Stops once there are more than it has rows."""
    for y in range(cells.shape[0]):
        for x in range(cells.shape[1]):
            if cells[y, x] == START and numbers.total[0] <= len(successors):
                numbers.number(RaceCar(x, y, 0, 0))
    state = 0
    while state < numbers.total[0] <= len(successors):
        car = numbers.car(state)
        for action in range(N_ACTIONS):
            moved, crashed = drive(cells, accelerate(car, action, limits))
            if cells[car.y, car.x] == FINISH:
                successors[state, action] = state
            elif crashed and is_harsh:
                successors[state, action] = RESTART
            else:
                successors[state, action] = numbers.number(moved)
        state += 1
    return numbers.total[0]


class _Outcomes(NamedTuple):
    """Fields of a `FiniteMDP`."""

    offsets: np.ndarray
    probability: np.ndarray
    next_state: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray


def _outcomes(successors: np.ndarray, is_finished: np.ndarray, failure: float) -> _Outcomes:
    """A failed acceleration is an outcome of its own only where it leads to another state."""
    n_failures = np.count_nonzero(successors != successors[:, [COAST]]) if failure > 0 else 0
    by_outcome = (np.empty(successors.size + n_failures, t) for t in (float, np.int32, float, bool))
    outcomes = _Outcomes(np.zeros(successors.size + 1, np.int64), *by_outcome)
    _list_outcomes(successors, is_finished, float(failure), outcomes)
    return outcomes


@compiled
def _list_outcomes(
    successors: np.ndarray, is_finished: np.ndarray, failure: float, out: _Outcomes
) -> None:
    count = 0
    for state in range(len(successors)):
        coasted = successors[state, COAST]
        for action in range(N_ACTIONS):
            moved = successors[state, action]
            can_fail = failure > 0 and moved != coasted
            out.next_state[count], out.probability[count] = moved, 1 - failure if can_fail else 1.0
            if can_fail:
                out.next_state[count + 1], out.probability[count + 1] = coasted, failure
            for _ in range(2 if can_fail else 1):
                following = out.next_state[count]
                out.terminated[count] = following != RESTART and is_finished[following]
                out.reward[count] = 0.0 if is_finished[state] else -1.0
                count += 1
            out.offsets[state * N_ACTIONS + action + 1] = count
