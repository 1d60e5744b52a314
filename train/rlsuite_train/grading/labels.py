"""What the text in a cell means: a number, an action, or the heading of a column."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from rlsuite_train.grading.layout import Layout

_ACTIONS = ("up", "down", "left", "right", "pick up", "drop off", "stick", "hit")
# A table keeps to one spelling. Its D is down beside a U, and a drop-off beside an N.
_SPELLINGS = (
    "up/north/↑/⬆/▲ down/south/↓/⬇/▼ left/west/←/⬅/◀ right/east/→/➡/▶ pick drop/dropoff "
    "stick/stand hit",
    "u d l r",
    "n s w e p d",
    "^ v < >",
)
_ROLES = {
    "index": r"|index|unnamed \d+|level \d+",
    "state": r"s|states?|state ?(id|index)|obs|observation|keys?",
    "y": r"(pos )?y( pos)?|row",
    "x": r"(pos )?x( pos)?|col|column",
    "vx": r"v(el)? ?x|x vel(ocity)?",
    "vy": r"v(el)? ?y|y vel(ocity)?",
    "action": r"a|actions?|action (id|index)|policy|pi|(best|greedy|optimal)( a| action)?",
    "value": r"v|v s|(state )?values?|q ?(values?|s a)?|p|prob(ability)?",
    "count": r"n|counts?|visits?",
}
_JOINTS = re.compile(r"(?i:(?<=pick).?up|\bq)|(?<=[a-z])(?=[A-Z])")  # pick up, Qleft, moveLeft
_BESIDE_A_NUMBER = {"s", "state", "a", "action", "q", "value", "p", "prob", "row", "col"}


def number_in(cell: str) -> float | None:
    try:
        return float({"True": "1", "False": "0"}.get(cell, cell).replace(",", "."))
    except ValueError:
        return None


def _words_in(label: str) -> list[str]:
    """Runs of letters, runs of digits and arrows."""
    return re.findall(r"[^\W\d_]+|\d+|[<>^←-⯿]", label.lower())


def integer_in(label: str) -> int | None:
    """The 2 of `2`, `2.0`, `s2`, `Action 2` or `Q(s,2)`."""
    if "," not in label and (number := number_in(label)) is not None:
        return int(number) if number.is_integer() and abs(number) < 2**31 else None
    rest = " ".join(word for word in _words_in(label) if word not in _BESIDE_A_NUMBER)
    return int(rest) if rest.isdecimal() and len(rest) < 10 else None


def is_count(labels: Iterable[str]) -> bool:
    """Whether the labels count from 0 or from 1, in any order."""
    numbers = list(map(integer_in, labels))
    return any(set(numbers) == set(range(first, first + len(numbers))) for first in (0, 1))


def lists_every_state(numbers: np.ndarray) -> bool:
    """Whether the rows of numbers are each point of a grid once, as the labels of states are."""
    if not (np.isfinite(numbers) & (numbers == numbers.round())).all():
        return False
    return len(numbers) == len(np.unique(numbers, axis=0)) == np.prod(np.ptp(numbers, axis=0) + 1)


def role_of(heading: str) -> str:
    """A key of `_ROLES`, or "" for any other heading."""
    words = " ".join(_words_in(heading))
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, words)), "")


def actions_named(labels: Iterable[str], layout: Layout) -> dict[str, int]:
    """The actions that words, letters or arrows among `labels` stand for."""
    actions = {name: action for action, name in enumerate(layout.action_names)}
    texts = (label for label in set(labels) if number_in(label) is None)
    words = {text: _words_in(_JOINTS.sub(" ", text)) for text in texts}
    best: dict[str, int] = {}
    for spelling in _SPELLINGS:
        names = zip(_ACTIONS, spelling.split(), strict=False)
        known = {
            w: actions[name] for name, ways in names if name in actions for w in ways.split("/")
        }
        found = {label: {known[w] for w in words[label] if w in known} for label in words}
        named = {label: each.pop() for label, each in found.items() if len(each) == 1}
        # One letter alone is more likely a mark, such as S for the start.
        if len(named) > len(best) and (spelling == _SPELLINGS[0] or len({*named.values()}) > 1):
            best = named
    own = {tuple(_words_in(name)): actions[name] for name in actions if name[:2].isalpha()}
    keys = {label: tuple(each) for label, each in words.items()}
    return best | {label: own[key] for label, key in keys.items() if key in own}


def with_moves_numbered(text: str, layout: Layout) -> str:
    """On a Racetrack, with `a2` in place of the acceleration `(-1, 1)`."""
    if not ((")" in text or "]" in text or "coast" in text) and "vx" in layout.parts):
        return text  # this runs for each cell, and most are numbers
    move = r"[(\[] ?(-1|0|1)[,\s]+(-1|0|1)[)\]]|\bcoast\b"
    return re.sub(move, lambda m: f"a{3 * int(m[1] or 0) + int(m[2] or 0) + 4}", text)


def with_accelerations_joined(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """On a Racetrack, with one column of actions in place of the columns `ax` and `ay`."""
    headings = ["".join(_words_in(str(each))) for each in frame.columns]
    if "vx" not in layout.parts or not headings.count("ax") == headings.count("ay") == 1:
        return frame
    x, y = places = headings.index("ax"), headings.index("ay")
    moves = [f"({integer_in(ax)}, {integer_in(ay)})" for ax, ay in frame.iloc[:, [x, y]].to_numpy()]
    joined = frame.iloc[:, [at for at in range(len(headings)) if at not in places]].copy()
    actions = [with_moves_numbered(move, layout) for move in moves]
    joined.insert(min(places), "action", actions, allow_duplicates=True)
    return joined


def check_remark(remark: str, layout: Layout) -> None:
    """Text beside a table is skipped, unless it lists the actions in another order."""
    words = re.findall(r"(?i:pick.up)|[^\W_]+|\S", with_moves_numbered(remark, layout))
    named = actions_named(words, layout) | {f"a{at}": at for at in range(layout.n_actions)}
    order = [named[word] for word in words if word in named]
    if len(order) == len(set(order)) > layout.n_actions / 2 and order != sorted(order):
        raise ValueError(
            f"{remark.strip()!r:.80} orders the actions its own way, but is no header. Put the "
            "names above their columns, or save the actions in the env's order"
        )
