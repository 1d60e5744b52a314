"""Checking a graph against episodes of the env with real generators and all its attributes."""

import itertools
import random
from collections import Counter, defaultdict

from scipy import special

from gym_rlsuite.tabulation.calls import Player, Seen
from gym_rlsuite.tabulation.errors import Refusal
from gym_rlsuite.tabulation.graph import GOES_ON, TERMINATED, Graph

_SIGNIFICANCE = 1e-10
_ADVICE = (
    "So it depends on something that cannot be followed, such as state in C, the clock, another "
    "library's random numbers or the order of a set. Keep state in plain attributes, and draw "
    "from self.np_random"
)
_STEPS = 3000
_LONGEST_EPISODE = 1000


def check(graph: Graph, player: Player, time_limit: int | None) -> None:
    """Every step that a random policy makes must be in the graph, and come about as often."""
    generator, views = random.Random(0), list(graph.views)
    own_limit = graph.own_limit and graph.own_limit.steps
    longest = min(filter(None, (time_limit, own_limit, _LONGEST_EPISODE)))
    starts: dict[object, set[int]] = {}
    for node, _, _ in graph.starts:
        starts.setdefault(views[graph.view[node]], set()).add(node)

    def holds(outcome: int, seen: Seen, is_last: bool) -> bool:
        kind, target = graph.kind[outcome], graph.target[outcome]
        view = views[graph.view[target] if kind == GOES_ON else target]
        if is_last:
            return (seen.view[0], seen.reward, seen.ended) == (view[0], graph.reward[outcome], True)
        ending = kind == TERMINATED, kind != GOES_ON, graph.success[outcome] == 1
        listed = view, graph.reward[outcome], *ending
        return (seen.view, seen.reward, seen.terminated, seen.ended, bool(seen.success)) == listed

    def play(action: int | None) -> Seen:
        player.findings.call.begin()
        return player.play(action)

    # By node and action, how often each outcome came. The key -1 counts the tries.
    counts: defaultdict[tuple[int, int], Counter[int]] = defaultdict(Counter)
    left = _STEPS
    for episode in itertools.count(1):
        seen = play(None)
        nodes, steps = starts.get(seen.view), 0
        # Short episodes as well as long ones, so that there are many resets.
        length = longest if episode % 4 == 1 else min(longest, 25)
        while nodes and steps < length and not seen.ended:
            mask = seen.view[1]
            action = generator.choice(
                [each for each in range(graph.n_actions) if not mask or mask[each]]
            )
            seen, steps = play(action), steps + 1
            outcomes = [each for node in nodes for each in graph.outcomes(node, action)]
            outcomes = [each for each in outcomes if holds(each, seen, steps == own_limit)]
            if len(nodes) == 1 and outcomes and steps != own_limit:
                counts[min(nodes), action].update([-1, *outcomes])
            nodes = {graph.target[each] for each in outcomes}
        if not nodes:
            observation = player.coder.observation(seen.view[0])
            raise Refusal(
                f"in episode {episode} of a trial, step {steps} gave the observation {observation} "
                f"and the reward {seen.reward}, which exploring had not found there. {_ADVICE}"
            )
        if (left := left - steps) <= 0:
            break
    for (node, action), count in counts.items():
        for outcome in graph.outcomes(node, action):
            # A step counts for every outcome that it fits, so only too low a count is a sign.
            probability, seen_times = min(graph.probability[outcome], 1.0), count[outcome]
            if special.bdtr(seen_times, count[-1], probability) < _SIGNIFICANCE:
                observation = player.coder.observation(views[graph.view[node]][0])
                raise Refusal(
                    f"in a trial, an outcome of probability {probability:.3g} at the observation "
                    f"{observation} came {seen_times} times in {count[-1]}. {_ADVICE}"
                )
