"""The episodes that a policy is likeliest to play."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gym_rlsuite.dynamics import NO_OUTCOME, RESTART
from gym_rlsuite.mdp import FiniteMDP


class Stop(NamedTuple):
    """A state on a route."""

    state: int
    outcome: int  # that led to it


def likeliest_route(mdp: FiniteMDP, policy: np.ndarray, start: int | None = None) -> list[Stop]:
    """The likeliest successful episode, by Dijkstra's search on -log(probability).

    It is empty if the policy never succeeds. `policy` holds each row's action, counted from 0.
    """
    return _likeliest_episode(mdp, policy, start, mdp.success)


def likeliest_ending(mdp: FiniteMDP, policy: np.ndarray, start: int | None = None) -> list[Stop]:
    """As `likeliest_route`, to an ending of any kind."""
    return _likeliest_episode(mdp, policy, start, mdp.terminated)


def _likeliest_episode(
    mdp: FiniteMDP, policy: np.ndarray, start: int | None, is_goal: np.ndarray
) -> list[Stop]:
    starts = np.flatnonzero(mdp.start).tolist()
    waiting = [(-math.log(mdp.start[each]), 0, Stop(each, NO_OUTCOME), -1) for each in starts]
    if start is not None:
        waiting = [(0.0, 0, Stop(start, NO_OUTCOME), -1)]
    heapq.heapify(waiting)
    settled: dict[int, tuple[Stop, int]] = {}
    while waiting:
        cost, steps, stop, previous = heapq.heappop(waiting)
        if stop.outcome != NO_OUTCOME and mdp.terminated[stop.outcome]:
            route = [stop]
            while previous >= 0:
                stop, previous = settled[previous]
                route.append(stop)
            return route[::-1]
        if stop.state not in settled:
            settled[stop.state] = stop, previous
            action = policy[mdp.rows[stop.state]]
            for probability, following in _successors(mdp, stop.state, action, is_goal):
                heapq.heappush(
                    waiting, (cost - math.log(probability), steps + 1, following, stop.state)
                )
    return []


def _successors(
    mdp: FiniteMDP, state: int, action: int, is_goal: np.ndarray
) -> Iterator[tuple[float, Stop]]:
    """Each outcome with its probability, other than a restart or an ending that is no goal."""
    pair = state * mdp.n_actions + action
    for outcome in range(mdp.offsets[pair], mdp.offsets[pair + 1]):
        fails = mdp.terminated[outcome] and not is_goal[outcome]
        if mdp.probability[outcome] > 0 and mdp.next_state[outcome] != RESTART and not fails:
            yield mdp.probability.item(outcome), Stop(mdp.next_state.item(outcome), outcome)


def likeliest_steps(mdp: FiniteMDP, policy: np.ndarray, start: int | None = None) -> list[Stop]:
    """The likeliest outcome at each step, until the episode ends or a state comes again."""
    restart = int(mdp.start.argmax())
    route, seen = [Stop(restart if start is None else start, NO_OUTCOME)], set()
    while (state := route[-1].state) not in seen:
        seen.add(state)
        pair = state * mdp.n_actions + policy[mdp.rows[state]]
        first, last = mdp.offsets[pair : pair + 2]
        outcome = int(first + mdp.probability[first:last].argmax())
        following = mdp.next_state.item(outcome)
        route.append(Stop(restart if following == RESTART else following, outcome))
        if mdp.terminated[outcome]:
            break
    return route
