"""What only a table's grade needs: action masks, swapped axes and value functions."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite import exact
from gym_rlsuite.rows import RowIndex
from rlsuite_train.grading.layout import Layout
from rlsuite_train.grading.tables import Table
from rlsuite_train.metrics import Score

USUAL_GAMMAS = (1.0, 0.999, 0.99, 0.98, 0.95, 0.9, 0.8, 0.5)
_MOST_ORDERS = 6  # of the parts of an observation: all that three parts have
_FAR_BETTER = 3  # times less regret, or less error
_ACTIONS_FIRST = "With the actions as its first axis"


class TablePlayer:
    """Plays a table's policy in a vector env, for the envs that have no exact model."""

    def __init__(self, policy: np.ndarray, env: gym.Env) -> None:
        self.policy, self.index = policy, RowIndex(env.observation_space)
        self.first_action = env.action_space.start  # type: ignore[attr-defined]
        self.generator = np.random.default_rng(0)

    def predict(self, observations: Any, deterministic: bool) -> tuple[np.ndarray, None]:
        batch = np.column_stack(observations) if isinstance(observations, tuple) else observations
        answers = self.policy[self.index.rows(batch)]
        if answers.ndim == 2:
            answers = self.generator.multinomial(1, answers).argmax(axis=1) + self.first_action
        return answers, None


def allowed_actions(env: gym.Env) -> np.ndarray | None:
    """The action mask by row and action, or None if the env has none."""
    if not exact.has_model(env) or (mdp := exact.model_of(env).mdp).action_mask is None:
        return None
    allowed = np.ones((mdp.n_rows, mdp.n_actions), bool)
    allowed[mdp.rows] = mdp.action_mask
    return allowed


def policy_notes(table: Table, env: gym.Env, layout: Layout, played: Score) -> Iterator[str]:
    """Other ways to play the table that its owner may have meant."""
    if table.kind == "q-values" and (allowed := allowed_actions(env)) is not None:
        masked = exact.policy_return(env, table.policy(allowed), played.gamma)
        if not np.isclose(masked, played.mean_return):
            yield f"With the env's action mask it would score {masked:,.6f}: see --masked."
    is_square = table.kind == "q-values" and set(layout.natural) == {layout.n_actions}
    if is_square and played.regret and len(layout.natural) == 1:
        # Such a table is easily saved the other way round, so any gain is worth a word.
        other = exact.evaluate(env, _actions_first(table), gamma=played.gamma)
        if other.regret < played.regret and not np.isclose(other.regret, played.regret):
            yield f"{_ACTIONS_FIRST} it would score {other.expected_return:,.6f}."
    if played.regret and played.regret > 0.1 * abs(played.optimal_return or 0):
        policy = table.policy()
        meant = [(_when_swapped(layout), each) for each in _swapped(policy, layout)]
        if table.kind == "q-values":
            meant.append(("As costs", table._replace(numbers=-table.numbers).policy()))
        if is_square and len(layout.natural) > 1:
            meant.append((_ACTIONS_FIRST, _actions_first(table)))
        if "vx" in layout.parts:
            wrapped = policy.reshape(*layout.natural, -1)
            unwrapped = np.roll(wrapped, layout.parts["vx"], axis=(2, 3)).reshape(policy.shape)
            meant.append(("With negative velocities as indices from the end", unwrapped))
        if table.kind == "actions" and policy[layout.is_used].min() > table.first_action:
            lowered = np.maximum(policy - 1, table.first_action)
            meant.append((f"With actions counted from {table.first_action + 1}", lowered))
        others = ((exact.evaluate(env, each, gamma=played.gamma), how) for how, each in meant)
        best, how = min(others, key=lambda other: other[0].regret, default=(None, ""))
        if best and best.regret * _FAR_BETTER < played.regret:
            yield f"{how} it would score {best.expected_return:,.6f}."


def _actions_first(table: Table) -> np.ndarray:
    """The policy, if the owner of a table with equal sides put the actions on its first axis."""
    return table.numbers.reshape(table.numbers.shape[1], -1).argmax(axis=0) + table.first_action


def optimal_values(env: gym.Env, given: float | None) -> dict[float, np.ndarray]:
    """The optimal values at the `given` gamma, or else at each usual one that has them."""
    if given is not None:
        return {given: exact.solve(env, given).values}
    exact.model_of(env)
    optima = {}
    for gamma in USUAL_GAMMAS:
        with contextlib.suppress(ValueError):
            optima[gamma] = exact.solve(env, gamma).values
    return optima


def value_grade(table: Table, optima: dict[float, np.ndarray], layout: Layout) -> dict[str, Any]:
    """The errors of a value function, against the optimum that it is nearest to."""

    def nearest(values: np.ndarray) -> tuple[float, float, float]:
        errors = {g: abs(values[layout.is_used] - v[layout.is_used]) for g, v in optima.items()}
        gamma = min(errors, key=lambda each: np.mean(errors[each] ** 2))
        return float(np.mean(errors[gamma] ** 2) ** 0.5), float(errors[gamma].max()), gamma

    values = np.nan_to_num(table.numbers[:, 0], posinf=np.inf, neginf=-np.inf)
    rms, largest, gamma = nearest(values)
    chosen = ", the usual gamma that fits best" * (len(optima) > 1)
    note = f"Compared with the optimal values at gamma {gamma:.12g}{chosen}."
    swapped = min((nearest(other)[0] for other in _swapped(values, layout)), default=rms)
    if swapped * _FAR_BETTER < rms:
        note += f" {_when_swapped(layout)} its RMS error would be {swapped:,.6f}."
    note = f"{table.note} {note}".strip()
    return {"value_rms_error": rms, "value_max_error": largest, "value_gamma": gamma, "note": note}


def _when_swapped(layout: Layout) -> str:
    return "With the parts in another order" if layout.listed else "With x and y swapped"


def _swapped(by_row: np.ndarray, layout: Layout) -> Iterator[np.ndarray]:
    """The array as its owner meant it, if they ordered the rows with x and y the other way."""
    if layout.listed and layout.n_parts > 1:
        observations = np.array(sorted(layout.listed, key=layout.listed.__getitem__))
        for order in itertools.islice(itertools.permutations(observations.T), 1, _MOST_ORDERS):
            yield by_row[np.lexsort(order[::-1]).argsort()]
    if len(layout.natural) < 2:
        return
    first, second, *rest = layout.natural
    turned = by_row.reshape(second, first, *rest, *by_row.shape[1:]).swapaxes(0, 1)
    yield turned.reshape(by_row.shape)
    if "vx" in layout.parts:  # a Racetrack, whose velocities and accelerations may be swapped too
        turned = turned.swapaxes(2, 3).reshape(by_row.shape)
        yield turned
        if by_row.dtype.kind == "i":
            yield turned % 3 * 3 + turned // 3
