"""Exact answers as a notebook shows them: HTML tables, which take the notebook's own style."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gym_rlsuite.geometry import ARROWS, Placement

_MOST_LINES, _MOST_COLUMNS, _LARGEST_BOARD = 20, 9, 16
_TIE = 1e-9


def solution_html(solution: Any, placement: Placement | None) -> str:
    """Values and best actions: on the board if that is small, and else state by state."""
    caption = f"Optimal values and actions, at gamma {solution.gamma:g}"
    if placement is None:  # a copy, which has lost its env
        rows = np.flatnonzero(~np.isnan(solution.values))
        lines = ((row, solution.values[row], solution.policy[row]) for row in rows[:_MOST_LINES])
        return _table("Optimal values and actions", ["Row", "Value", "Action"], lines, len(rows))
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


def evaluation_html(found: Any) -> str:
    caption = "Exact" + f", discounted by {found.gamma:g}" * (found.gamma < 1)
    header = ["Return", "Optimum", "Regret", "Probability of success"]
    return _table(caption, header, [found[:4]])


def diagnosis_html(found: Any) -> str:
    columns = found.blame, found.visits, found.action, found.best_action
    lines = [[row, *(each[row] for each in columns)] for row in found.worst_rows()]
    if not lines:
        return evaluation_html(found) + "<p>No state is to blame.</p>"
    header = ["Row", "Blame", "Visits", "Action taken", "Best action"]
    blamed = int(np.count_nonzero(found.blame > 0))
    return evaluation_html(found) + _table("The costliest states", header, lines, blamed)


def _table(
    caption: str,
    header: Sequence[str],
    lines: Iterable[Iterable[Any]],
    total: int = 0,
    align: str = "right",
) -> str:
    def row(tag: str, cells: Iterable[Any]) -> str:
        texts = (html.escape(_text(cell)).replace("\n", "<br>") for cell in cells)
        return f"<tr>{''.join(f'<{tag} style=text-align:{align}>{t}</{tag}>' for t in texts)}</tr>"

    body = [row("td", line) for line in lines]
    caption += f" ({len(body)} of {total:,})" * (total > len(body))
    return (
        f"<p><b>{html.escape(caption)}</b></p>"
        f"<table><thead>{row('th', header) if header else ''}</thead>"
        f"<tbody>{''.join(body)}</tbody></table>"
    )


def _text(value: Any) -> str:
    if isinstance(value, float):
        return (
            f"{value:z,.4g}".replace("inf", "∞")
            if abs(value) < 1e3 or np.isinf(value)
            else f"{value:,.0f}"
        )
    return str(value)
