"""What the labels in a table mean."""

import re
from collections.abc import Iterable, Sequence

from rlsuite_train.grading.formats import Cell

ACTION_WORDS = ("up", "down", "left", "right", "pick up", "drop off", "stick", "hit", "coast")
# A table keeps to one of these. Its D is down beside a U, and a drop-off beside an N.
_SPELLINGS = (
    r"up|north|[↑⬆▲⇧] down|south|[↓⬇▼⇩] left|west|[←⬅◀⇦] right|east|[→➡▶⇨] "
    r"pick(up)? drop(off)? stick|stand|stay hit coast",
    r"u d l r p",
    r"n s w e p d",
    r"\^ v < >",
    r"(?!) (?!) (?!) (?!) (?!) (?!) s h",
)
_ROLES = {
    "index": r"|index|unnamed \d+|level \d+",
    "state": r"s|states?|state ?(id|index)|obs|observation|key",
    "y": r"y|row",
    "x": r"x|col|column",
    "vx": r"v ?x|x vel(ocity)?",
    "vy": r"v ?y|y vel(ocity)?",
    "action": r"a|actions?|policy|pi|(best|greedy|optimal)( action)?",
    "value": r"v|v s|(state )?values?|q ?(values?|s a)?|p|prob(ability)?|entry",
}


def role_of(label: Cell) -> str:
    """A key of `_ROLES` for the label of a column, or "" if the label is none of them."""
    words = " ".join(re.findall(r"[^\W_]+", str(label).lower())) if label == label else ""
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, words)), "")


def actions_named(labels: Iterable[Cell], action_names: Sequence[str]) -> dict[Cell, int]:
    """The actions that words, letters, arrows or accelerations among `labels` stand for."""
    numbers = {name: action for action, name in enumerate(action_names)}
    distinct = {label for label in labels if not isinstance(label, float)}
    best: dict[Cell, int] = {}
    for spellings in _SPELLINGS:
        patterns = dict(zip(ACTION_WORDS, spellings.split(), strict=False))
        names = {label: _name_in(str(label), patterns) for label in distinct}
        found: dict[Cell, int] = {
            label: numbers[name] for label, name in names.items() if name in numbers
        }
        # One letter alone is more likely a mark, such as S for the start.
        if len(found) > max(len(best), spellings != _SPELLINGS[0]):
            best = found
    return best


def _name_in(label: str, patterns: dict[str, str]) -> str | None:
    if len(pair := re.findall(r"-?\d+(?:\.0)?", label)) == 2:
        return "({}, {})".format(*(int(float(each)) for each in pair)).replace("(0, 0)", "coast")
    text = re.sub(r"q\(s\b|\bq(?=[a-z])|(?<=pick).up", " ", label.lower())
    words = re.findall(r"[a-z]+|\S", text)
    names = [name for name in patterns if any(re.fullmatch(patterns[name], w) for w in words)]
    return names[0] if len(names) == 1 else None
