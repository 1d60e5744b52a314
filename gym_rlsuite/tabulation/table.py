"""From the graph of an env's states to its `FiniteMDP`."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.mdp_forms import Outcomes, outcome_fields, pays_well
from gym_rlsuite.rows import as_numbers, stacked
from gym_rlsuite.tabulation.errors import Refusal
from gym_rlsuite.tabulation.graph import (
    GOES_ON,
    TERMINATED,
    TRUNCATED,
    Graph,
    Search,
    refuse_history,
)
from gym_rlsuite.tabulation.merging import classes_of
from gym_rlsuite.tabulation.views import form_of


class Table(NamedTuple):
    mdp: FiniteMDP
    time_limit: int | None
    """The env's own limit, which its wrappers may shorten."""
    limit_terminates: bool
    """Whether the env reports its own limit as `terminated`."""
    truncations: np.ndarray | None
    """By outcome, those endings that the env reports as `truncated`."""
    state_of_node: np.ndarray
    next_state_in_graph: np.ndarray
    """By outcome of the graph, its next state in `mdp`."""


def table_from(search: Search, space: spaces.Space) -> Table:
    graph, caller, classes = search.graph, search.caller, classes_of(search.graph)
    for (one, other), carried in graph.restarts.items():
        if classes[one] != classes[other]:
            refuse_history(carried)
    (node, action), kind = graph.sources(), np.array(graph.kind)
    limit = _counted_limit(graph, np.asarray(graph.depth)[node] + 1, kind)
    is_out_of_time = (kind == TRUNCATED) & (limit is not None)
    first_nodes = np.unique(classes, return_index=True)[1]  # each stands for its class
    keys, shown, following = _states(search, classes, first_nodes, is_out_of_time)
    observations = list(map(caller.player.coder.observation, keys))
    given = [caller.player.observations[key] for key in keys]

    # States are numbered in the order of their observations.
    order = np.lexsort(np.array([as_numbers(space, each) for each in observations])[shown].T[::-1])
    state = np.argsort(order)
    state_of_node, next_state = state[classes], state[following]

    masks = [mask for _, mask in graph.views]
    allowed = np.ones((len(shown), graph.n_actions), bool)
    for first in first_nodes.tolist():
        if (mask := masks[graph.view[first]]) is not None:
            allowed[state_of_node[first]] = np.frombuffer(mask, bool)
    start = np.zeros(len(shown))
    for first, probability, _ in graph.starts:
        start[state_of_node[first]] += probability

    pair = state_of_node[node] * graph.n_actions + action
    kept = np.flatnonzero(first_nodes[classes[node]] == node)
    kept = kept[np.argsort(pair[kept], kind="stable")]
    success = np.asarray(graph.success, float)
    reports_success = bool((success >= 0).any())
    success = np.maximum(success, 0) if reports_success else _likely_goals(graph)
    terminated = (kind != GOES_ON) & ~is_out_of_time
    columns = pair, graph.probability, next_state, graph.reward, terminated, success
    outcomes = Outcomes._make(np.asarray(column)[kept] for column in columns)
    fields = outcome_fields(outcomes, allowed, start, keeps_mask=any(masks), ends_on_arrival=False)
    fields |= {
        "observations": stacked(space, [observations[each] for each in shown[order]]),
        "observation_space": space,
        "given_observations": _unless_standard(given, observations, space, shown[order]),
        "knows_success": reports_success,
        "first_action": caller.player.first_action,
        "horizon": caller.time_limit if caller.findings.stops_at_limit else None,
        "hidden": _hidden(search, first_nodes, shown[: len(first_nodes)]),
    }
    if fields["hidden"] and _hides_only_time(graph):
        fields["is_earliest"] = _earliest(np.asarray(graph.depth), state_of_node, shown[order])
    try:
        mdp = FiniteMDP(**fields)
        mdp.rows  # noqa: B018  It checks the observations.
    except ValueError as error:
        raise Refusal(str(error)) from None

    truncations = None
    if (is_truncated := ((kind == TRUNCATED) & terminated)[kept]).any():
        truncations = np.zeros(len(mdp.reward), bool)
        pairs = np.repeat(np.arange(len(mdp.offsets) - 1), np.diff(mdp.offsets))
        truncations[np.isin(pairs, outcomes.pair)] = is_truncated
    own = graph.own_limit
    time_limit = min(filter(None, [limit, own and own.steps]), default=None)
    terminates = limit is None and own is not None and own.terminates
    return Table(mdp, time_limit, terminates, truncations, state_of_node, next_state)


def _states(
    search: Search, classes: np.ndarray, first_nodes: np.ndarray, is_out_of_time: np.ndarray
) -> tuple[list[Hashable], np.ndarray, np.ndarray]:
    """The observations' keys, which of them each state shows, and each outcome's next state.

    The states are the classes of nodes, and then a terminal state for each last observation that
    no class shows. An outcome at which the time is up always leads to a terminal state.
    """
    graph = search.graph
    keys = list(dict.fromkeys(key for key, _ in graph.views))
    number_of = {key: number for number, key in enumerate(keys)}
    shown_in_view = np.array([number_of[key] for key, _ in graph.views])
    shown_by_class = shown_in_view[np.asarray(graph.view)[first_nodes]]
    class_showing = np.full(len(keys), -1)
    class_showing[shown_by_class] = np.arange(len(first_nodes))

    target, ends = np.asarray(graph.target), np.asarray(graph.kind) != GOES_ON
    last_shown = shown_in_view[target[ends]]
    last = np.where(is_out_of_time[ends], -1, class_showing[last_shown])
    terminal, which = np.unique(last_shown[last < 0], return_inverse=True)
    last[last < 0] = len(first_nodes) + which
    following = np.empty_like(target)
    following[~ends], following[ends] = classes[target[~ends]], last
    return keys, np.append(shown_by_class, terminal), following


def _unless_standard(
    given: list[Any], standard: list[Any], space: spaces.Space, shown: np.ndarray
) -> np.ndarray | None:
    """`given` by state, or None if the env's observations have the form of its space."""
    if isinstance(space, spaces.Discrete) or set(map(form_of, given)) == {form_of(standard[0])}:
        return None
    return np.fromiter(given, object, len(given))[shown]


def _likely_goals(graph: Graph) -> np.ndarray:
    """By outcome, whether it is an ending that pays well, beside the other endings and a step."""
    reward, kind = np.asarray(graph.reward), np.asarray(graph.kind)
    ends, steps = kind == TERMINATED, reward[kind == GOES_ON]
    usual = np.median(steps) if len(steps) else 0
    return ends & pays_well(reward, ends) & (reward > usual if usual > 0 else reward >= usual)


def _counted_limit(graph: Graph, steps: np.ndarray, kind: np.ndarray) -> int | None:
    """The time limit, where the count of steps is a part of the state for another reason."""
    cuts = steps[kind == TRUNCATED]
    if graph.is_layered and len(cuts) and cuts.min() > steps[kind == GOES_ON].max(initial=0):
        return int(cuts.min())
    return None


def _hides_only_time(graph: Graph) -> bool:
    """Whether the observation and the number of steps tell the state, as with a time-out fine."""
    return graph.is_layered and len({*zip(graph.view, graph.depth, strict=True)}) == len(graph.view)


def _earliest(depth: np.ndarray, state_of_node: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """By state, whether no state with its observation is reached in fewer steps."""
    steps, fewest = np.full(len(shown), np.inf), np.full(shown.max() + 1, np.inf)
    np.minimum.at(steps, state_of_node, depth)
    np.minimum.at(fewest, shown, steps)
    return steps == fewest[shown]


def _hidden(search: Search, nodes: np.ndarray, shown: np.ndarray) -> str:
    """The attributes in which states with one observation differ."""
    order = np.argsort(shown, kind="stable")
    twins = np.flatnonzero(np.diff(shown[order]) == 0)
    snapshots = search.graph.snapshots
    pairs = [(snapshots[nodes[order[at]]], snapshots[nodes[order[at + 1]]]) for at in twins[:1000]]
    pairs.sort(key=lambda pair: sum(one != other for one, other in zip(*pair, strict=True)))
    return search.differences(pairs) if pairs else ""
