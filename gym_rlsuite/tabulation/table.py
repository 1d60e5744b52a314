"""From the graph of an env's states to its `FiniteMDP`."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.mdp_forms import Outcomes, outcome_fields
from gym_rlsuite.rows import as_numbers, stacked
from gym_rlsuite.tabulation.errors import Refusal
from gym_rlsuite.tabulation.graph import GOES_ON, TRUNCATED, Search, refuse_history
from gym_rlsuite.tabulation.merging import classes_of


class Table(NamedTuple):
    mdp: FiniteMDP
    time_limit: int | None
    """The env's own, which its wrappers may shorten."""
    limit_terminates: bool
    """Whether the env reports its own limit as `terminated`."""
    truncations: np.ndarray | None
    """By outcome, those endings that the env reports as `truncated`."""
    reports_success: bool
    state_of_node: np.ndarray
    next_state_in_graph: np.ndarray


def table_from(search: Search, space: spaces.Space, first_action: int) -> Table:
    graph, classes = search.graph, classes_of(search.graph)
    for (one, other), carried in graph.restarts.items():
        if classes[one] != classes[other]:
            refuse_history(carried)
    node, action = np.divmod(
        np.repeat(np.arange(len(graph.offsets) - 1), np.diff(graph.offsets)), graph.n_actions
    )
    kind, target = np.array(graph.kind), np.asarray(graph.target)
    limit = _counted_limit(search, np.asarray(graph.depth)[node] + 1, kind)

    keys = list(dict.fromkeys(key for key, _ in graph.views))
    observations = [search.caller.player.coder.observation(key) for key in keys]
    number_of = {key: number for number, key in enumerate(keys)}
    shown_in_view = np.array([number_of[key] for key, _ in graph.views])
    first_nodes = np.unique(classes, return_index=True)[1]
    live_views = np.asarray(graph.view)[first_nodes]

    # An ending leads to a live state that looks the same, or else to a terminal one.
    ends, is_cut = kind != GOES_ON, (kind == TRUNCATED) & (limit is not None)
    live = np.full(len(keys), -1)
    live[shown_in_view[live_views]] = np.arange(len(live_views))
    last_shown = shown_in_view[target[ends]]
    last = np.where(is_cut[ends], -1, live[last_shown])
    terminal, which = np.unique(last_shown[last < 0], return_inverse=True)
    last[last < 0] = len(live_views) + which
    following = np.empty_like(target)
    following[~ends], following[ends] = classes[target[~ends]], last

    shown = np.append(shown_in_view[live_views], terminal)
    order = np.lexsort(np.array([as_numbers(space, each) for each in observations])[shown].T[::-1])
    state = np.argsort(order)  # by class: states go in the order of their observations
    masks = [mask for _, mask in graph.views]
    allowed = np.ones((len(shown), graph.n_actions), bool)
    for number, view in enumerate(live_views.tolist()):
        if masks[view] is not None:
            allowed[number] = np.frombuffer(masks[view], bool)

    start = np.zeros(len(shown))
    for first, probability, _ in graph.starts:
        start[state[classes[first]]] += probability
    pair = state[classes[node]] * graph.n_actions + action
    kept = np.flatnonzero(first_nodes[classes[node]] == node)
    kept = kept[np.argsort(pair[kept], kind="stable")]
    success = np.asarray(graph.success, float)
    reports_success = bool((success >= 0).any())
    success = np.maximum(success, 0) if reports_success else np.full_like(success, np.nan)
    columns: Any = pair, graph.probability, state[following], graph.reward, ends & ~is_cut, success
    outcomes = Outcomes._make(np.asarray(column)[kept] for column in columns)
    fields = outcome_fields(
        outcomes, allowed[order], start, keeps_mask=any(masks), ends_on_arrival=False
    )
    fields |= {
        "observations": stacked(space, [observations[each] for each in shown[order]]),
        "observation_space": space,
        "first_action": first_action,
        "horizon": search.caller.time_limit if search.caller.findings.stops_at_limit else None,
        "hidden": _hidden(search, first_nodes, shown_in_view[live_views]),
    }
    try:
        mdp = FiniteMDP(**fields)
        mdp.rows  # noqa: B018  It checks the observations.
    except ValueError as error:
        raise Refusal(str(error)) from None

    truncations = None
    if (is_truncated := (kind == TRUNCATED)[kept] & (limit is None)).any():
        truncations = np.zeros(len(mdp.reward), bool)
        pairs = np.repeat(np.arange(len(mdp.offsets) - 1), np.diff(mdp.offsets))
        truncations[np.isin(pairs, outcomes.pair)] = is_truncated
    own = graph.own_limit
    return Table(
        mdp,
        min(filter(None, [limit, own and own.steps]), default=None),
        limit is None and own is not None and own.terminates,
        truncations,
        reports_success,
        state[classes],
        state[following],
    )


def _counted_limit(search: Search, steps: np.ndarray, kind: np.ndarray) -> int | None:
    """The time limit, where the count of steps is a part of the state for another reason."""
    cuts = steps[kind == TRUNCATED]
    if search.graph.is_layered and len(cuts) and cuts.min() > steps[kind == GOES_ON].max(initial=0):
        return int(cuts.min())
    return None


def _hidden(search: Search, nodes: np.ndarray, shown: np.ndarray) -> str:
    """The attributes in which states with one observation differ."""
    order = np.argsort(shown, kind="stable")
    twins = np.flatnonzero(np.diff(shown[order]) == 0)
    snapshots = search.graph.snapshots
    pairs = [(snapshots[nodes[order[at]]], snapshots[nodes[order[at + 1]]]) for at in twins[:1000]]
    pairs.sort(key=lambda pair: sum(one != other for one, other in zip(*pair, strict=True)))
    return search.differences(pairs) if pairs else ""
