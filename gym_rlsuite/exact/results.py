"""What `solve`, `evaluate` and `diagnose` return, and the HTML tables that a notebook shows."""

import html
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gym_rlsuite.exact.envs import EnvLike, as_env, model_of
from gym_rlsuite.geometry import ARROWS, place

_MOST_LINES, _MOST_COLUMNS, _LARGEST_BOARD = 20, 9, 16
_TIE = 1e-9


class _Arrays(NamedTuple):
    values: np.ndarray
    q_values: np.ndarray  # minus infinity for masked actions
    policy: np.ndarray


class Solution(_Arrays):
    """The optimal `values`, `q_values` and `policy`, by row.

    Rows that are no state of the model hold NaN, and action 0.
    """

    gamma: float = 1.0
    _env: EnvLike | None = None  # for a notebook, to name the states

    def __getstate__(self) -> dict[str, float]:
        return {"gamma": self.gamma}

    def _repr_html_(self) -> str:
        return _solution_html(self, self._env)


class _Figures(NamedTuple):
    expected_return: float
    optimal_return: float
    regret: float
    success_probability: float


class Evaluation(_Figures):
    """A policy's return, the optimum, the regret and the probability of success.

    All are from the start distribution and within the time limit, and it unpacks as those four.
    `gamma` is the discount of the returns and the regret. The probability is never discounted.
    """

    gamma: float = 1.0

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, gamma={self.gamma})"

    def _repr_html_(self) -> str:
        return _evaluation_html(self)


class Diagnosis(NamedTuple):
    """An `Evaluation`, and by row where its regret comes from."""

    expected_return: float
    optimal_return: float
    regret: float
    success_probability: float
    time_limit_regret: float  # the regret less all blame
    visits: np.ndarray
    blame: np.ndarray  # visits times the loss of the action taken, judged without the limit
    action: np.ndarray  # of a stochastic policy, the action that adds most to the blame
    best_action: np.ndarray  # the action taken, if none is better
    gamma: float  # the discount of the returns, the visits and the blame

    def worst_rows(self, count: int = 10) -> np.ndarray:
        """Up to `count` rows that are to blame, the costliest first."""
        blamed = np.flatnonzero(self.blame > 0)
        return blamed[np.argsort(-self.blame[blamed], kind="stable")[:count]]

    def _repr_html_(self) -> str:
        return _diagnosis_html(self)


def _solution_html(solution: Solution, env: EnvLike | None) -> str:
    """Values and best actions: on the board if that is small, and else state by state."""
    caption = f"Optimal values and actions, at gamma {solution.gamma:g}"
    if env is None:  # a copy, which has lost its env
        rows = np.flatnonzero(~np.isnan(solution.values))
        lines = ((row, solution.values[row], solution.policy[row]) for row in rows[:_MOST_LINES])
        return _table("Optimal values and actions", ["Row", "Value", "Action"], lines, len(rows))
    placement = place(as_env(env), model_of(env, False).mdp)
    geometry, names = placement.geometry, placement.geometry.action_names

    def best(state: int) -> np.ndarray:
        q_values = solution.q_values[placement.rows[state]]
        return np.flatnonzero(np.isclose(q_values, q_values.max(), _TIE, 0) & (q_values > -np.inf))

    is_board = geometry.y and geometry.has_arrows and len(geometry.panels) == 1
    if is_board and max(geometry.shape) <= _LARGEST_BOARD and not geometry.shown_as:
        signs = [ARROWS.get(move, name) for move, name in zip(geometry.moves, names, strict=True)]
        cells = np.where(geometry.kinds()["wall"], "■", "").astype(object)
        for x, y, text in geometry.marks():
            cells[y, x] = text
        for state in placement.shown:
            value = _text(solution.values[placement.rows[state]])
            actions = "".join(signs[action] for action in best(state))
            cells[placement.y[state], placement.x[state]] = f"{value}\n{actions}"
        return _table(caption, [], cells[:: -1 if geometry.y_up else 1], align="center")
    rows, first = np.unique(placement.rows[placement.acts], return_index=True)
    states = np.flatnonzero(placement.acts)[first]
    columns = names if len(names) <= _MOST_COLUMNS else []
    by_state = (
        [
            placement.name(state),
            solution.values[row],
            ", ".join(names[action] for action in best(state)),
            *solution.q_values[row, : len(columns)],
        ]
        for row, state in zip(rows[:_MOST_LINES], states, strict=False)
    )
    header = ["State", "Value", "Best", *(f"Q({name})" for name in columns)]
    return _table(caption, header, by_state, len(rows))


def _evaluation_html(found: Evaluation | Diagnosis) -> str:
    caption = "Exact" + f", discounted by {found.gamma:g}" * (found.gamma < 1)
    header = ["Return", "Optimum", "Regret", "Probability of success"]
    return _table(caption, header, [found[:4]])


def _diagnosis_html(found: Diagnosis) -> str:
    columns = found.blame, found.visits, found.action, found.best_action
    lines = [[row, *(each[row] for each in columns)] for row in found.worst_rows()]
    if not lines:
        return _evaluation_html(found) + "<p>No state is to blame.</p>"
    header = ["Row", "Blame", "Visits", "Action taken", "Best action"]
    blamed = int(np.count_nonzero(found.blame > 0))
    return _evaluation_html(found) + _table("The costliest states", header, lines, blamed)


def _table(
    caption: str,
    header: Sequence[str],
    lines: Iterable[Iterable[object]],
    total: int = 0,
    align: str = "right",
) -> str:
    def row(tag: str, cells: Iterable[object]) -> str:
        texts = (html.escape(_text(cell)).replace("\n", "<br>") for cell in cells)
        return f"<tr>{''.join(f'<{tag} style=text-align:{align}>{t}</{tag}>' for t in texts)}</tr>"

    body = [row("td", line) for line in lines]
    caption += f" ({len(body)} of {total:,})" * (total > len(body))
    return (
        f"<p><b>{html.escape(caption)}</b></p>"
        f"<table><thead>{row('th', header) if header else ''}</thead>"
        f"<tbody>{''.join(body)}</tbody></table>"
    )


def _text(value: object) -> str:
    if isinstance(value, float):
        return (
            f"{value:z,.4g}".replace("inf", "∞")
            if abs(value) < 1e3 or np.isinf(value)
            else f"{value:,.0f}"
        )
    return str(value)
