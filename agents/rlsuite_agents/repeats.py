"""`repeat`: the many independent runs that a textbook's figure averages."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gym_rlsuite import checks
from rlsuite_agents.reruns import Reruns
from rlsuite_agents.td.agent import ValueAgent

Counts = int | Sequence[int] | np.ndarray


def repeat(
    model: ValueAgent,
    runs: int,
    total_timesteps: Counts | None = None,
    *,
    episodes: Counts | None = None,
    measure: Callable[[Any], Any] | None = None,
    first_seed: int = 0,
) -> Any:
    """Train an untrained model once for each of `runs` seeds, and leave it untrained.

    Each run equals that of a new model with its seed. The model must be a tabular or linear agent
    on the fused loop. For any other, use `rlsuite_train.compare`.

    :param total_timesteps: the length of a run in steps, or a rising list of steps to measure at.
    :param episodes: instead, the same in episodes.
    :param measure: a function of the model, whose values and weights are those of the run.
    :return: with `measure`, its results by run, and by place in the list if there is one.
        Otherwise the episodes by run, with the fields return, length, success and step: an array
        if runs are counted in episodes, and else a list of arrays.
    """
    if (total_timesteps is None) == (episodes is None):
        raise ValueError("Give total_timesteps or episodes, and not both")
    name = "total_timesteps" if episodes is None else "episodes"
    given = np.asarray(total_timesteps if episodes is None else episodes)
    stops = [checks.integer(name, each, int(given.ndim == 0)) for each in given.ravel().tolist()]
    if given.ndim and (measure is None or not any(stops) or stops != sorted(stops)):
        raise ValueError(f"A list of {name} says when to measure: it must rise, and needs measure=")
    first_seed, runs = checks.integer("first_seed", first_seed), checks.integer("runs", runs, 1)
    reruns, results = Reruns(model, **{name: stops[-1]}, keeps_episodes=measure is None), []
    try:
        for seed in range(first_seed, first_seed + runs):
            reruns.restart(seed)
            found = []
            for stop in stops:
                reruns.advance(**{"step" if episodes is None else "episode": stop})
                # A copy, since a measure may be a view of the weights.
                found.append(reruns.episodes() if measure is None else np.array(measure(model)))
            results.append(found if given.ndim else found[0])
    finally:
        reruns.restart()
    return results if measure is None and episodes is None else np.stack(results)
