"""Checking a graph against episodes of the env with real generators and all its attributes."""

import itertools
import random

from gym_rlsuite.tabulation.calls import Player, Seen
from gym_rlsuite.tabulation.graph import GOES_ON, TERMINATED, Graph
from gym_rlsuite.tabulation.unread import Interruption

_STEPS = 3000
_LONGEST_EPISODE = 1000


def check(graph: Graph, player: Player, time_limit: int | None) -> None:
    """Every step that a random policy makes must be one that the graph holds."""
    generator, views = random.Random(0), list(graph.views)
    own_limit = graph.ending and graph.ending.steps
    longest = min(filter(None, (time_limit, own_limit, _LONGEST_EPISODE)))
    starts: dict[object, set[int]] = {}
    for node, _, _ in graph.starts:
        starts.setdefault(views[graph.view[node]], set()).add(node)

    def holds(outcome: int, seen: Seen, is_last: bool) -> bool:
        kind, target = graph.kind[outcome], graph.target[outcome]
        view = views[graph.view[target] if kind == GOES_ON else target]
        if is_last:
            return (seen.view[0], seen.reward, seen.ended) == (view[0], graph.reward[outcome], True)
        listed = view, graph.reward[outcome], kind == TERMINATED, kind != GOES_ON
        return (seen.view, seen.reward, seen.terminated, seen.ended) == listed

    left = _STEPS
    for episode in itertools.count(1):
        seen = player.play(None)
        nodes, steps = starts.get(seen.view), 0
        # Short episodes as well as long ones, so that there are many resets.
        length = longest if episode % 4 == 1 else min(longest, 25)
        while nodes and steps < length and not seen.ended:
            mask = seen.view[1]
            action = generator.choice(
                [each for each in range(graph.n_actions) if not mask or mask[each]]
            )
            seen, steps = player.play(action), steps + 1
            outcomes = [each for node in nodes for each in graph.outcomes(node, action)]
            nodes = {
                graph.target[each] for each in outcomes if holds(each, seen, steps == own_limit)
            }
        if not nodes:
            observation = player.coder.observation(seen.view[0])
            raise Interruption(
                f"in episode {episode} of a trial, step {steps} gave the observation {observation} "
                f"and the reward {seen.reward}, which exploring had not found there. So it keeps "
                "state, or draws random numbers, where they cannot be followed: in C, a file, the "
                "clock or another library. Keep state in attributes, and draw from self.np_random"
            )
        if (left := left - steps) <= 0:
            return
