"""The gridworld environment."""

import functools
import string
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.grids.grid import Grid
from gym_rlsuite.grids.legend import Legend
from gym_rlsuite.grids.reader import TRACK, GridSource, Symbol, read_grid
from gym_rlsuite.gridworld.model import Rules, cells_with, gridworld_mdp, idle_cells
from gym_rlsuite.mdp import FiniteMDP

DEFAULT_MAP = ("S..#.", ".#...", ".#.#.", "...#G")
_SYMBOLS = set(string.ascii_uppercase + string.digits + "+-*!?$%&=~^<>_:/") - {"S"}


class GridworldEnv(FiniteEnv):
    """Walk on a map of `#` (wall), `.` (free), `S` (start), `G` (goal) and symbols of your own.

    Observation: the cell's number, row by row. With no `S`, any cell may be the start.
    Action: up, right, down or left. `king_moves` adds up-right, down-right, down-left, up-left.
    Reward: `rewards[symbol]` for a step into a cell with that symbol, or else `step_reward`.
    Ending: a cell whose symbol is in `terminals`.

    :param terminals: by default `G`, and each symbol in `rewards` that is no jump or restart.
    :param restarts: the symbols that lead back to the start, as a cliff does.
    :param slip: with half this probability each, a move goes at a right angle to its aim.
    :param bump_reward: for a move that a wall or the edge blocks, if not as for any other.
    :param pay_on_exit: a terminal pays, and ends the episode, on the next action taken in it.
    :param jumps: by symbol, the (row, column) to which any action there leads. It pays on leaving.
    :param wind: by column, how many cells it pushes a move from there upwards.
    :param random_wind: where there is wind, it is as often one cell weaker or stronger.
    """

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 6}  # noqa: RUF012

    def __init__(
        self,
        map: GridSource = DEFAULT_MAP,
        rewards: Mapping[str, float] | None = None,
        step_reward: float = -1.0,
        terminals: Iterable[str] | None = None,
        restarts: Iterable[str] = "",
        slip: float = 0.0,
        bump_reward: float | None = None,
        pay_on_exit: bool = False,
        jumps: Mapping[str, Sequence[int]] | None = None,
        wind: Sequence[int] | None = None,
        random_wind: bool = False,
        king_moves: bool = False,
        legend: Legend = None,
        render_mode: str | None = None,
    ) -> None:
        step_reward = checks.number("step_reward", step_reward)
        rewards, jumps = _by_symbol("rewards", rewards), _by_symbol("jumps", jumps)
        rewards = {key: checks.number(f"rewards[{key!r}]", each) for key, each in rewards.items()}
        restarts = _symbols("restarts", restarts)
        if terminals is None:
            terminals = sorted({"G", *rewards} - {*jumps, *restarts})
        terminals = _symbols("terminals", terminals)
        if len(set(special := [*terminals, *restarts, *jumps])) < len(special):
            raise ValueError("A symbol can be in only one of terminals, restarts and jumps")
        self.map = grid = read_grid(map, "map", legend, _alphabet([*rewards, *special]), "")
        if terminals and "G" not in [*special, *rewards] and ord("G") in grid.cells:
            warnings.warn(
                f"G ends no episode, since terminals={terminals!r} lacks it", stacklevel=2
            )
        if bump_reward is not None:
            bump_reward = checks.number("bump_reward", bump_reward)
        if checks.flag("random_wind", random_wind) and wind is None:
            raise ValueError("random_wind varies the wind, so it needs wind=")
        self.rules = rules = Rules(
            rewards=tuple(rewards.items()),
            step_reward=step_reward,
            goals=_goals(grid, {each: rewards.get(each, step_reward) for each in terminals}),
            terminals=terminals,
            restarts=restarts,
            slip=checks.number("slip", slip, 0, 1),
            bump_reward=bump_reward,
            pay_on_exit=checks.flag("pay_on_exit", pay_on_exit),
            jumps=tuple((key, _target(grid, jumps[key], terminals + restarts)) for key in jumps),
            wind=(0,) if wind is None else _wind(grid, wind),
            random_wind=bool(random_wind),
            king_moves=checks.flag("king_moves", king_moves),
        )
        self.has_goal = bool(rules.goals)
        self.geometry = _geometry(grid, rules, wind)
        super().__init__(_model(grid, rules), render_mode)


@functools.lru_cache(maxsize=8)
def _model(grid: Grid, rules: Rules) -> FiniteMDP:
    return gridworld_mdp(grid, rules, idle_cells(grid, rules))


def _symbols(name: str, given: Iterable[str]) -> str:
    symbols = [str(each).upper() for each in given]
    if not _SYMBOLS.issuperset(symbols) or len(set(symbols)) < len(symbols):
        raise ValueError(
            f"{name} must name symbols of the map: single letters, digits or signs such as +, "
            f"other than S, and different whatever their case. It has {list(given)}"
        )
    return "".join(symbols)


def _by_symbol(name: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"{name} must be a dict by symbol, not {given!r}")
    return dict(zip(_symbols(name, given), given.values(), strict=True)) if given else {}


def _alphabet(own: list[str]) -> dict[str, Symbol]:
    alphabet = {cell: TRACK[cell] for cell in "#.S"}
    if "X" in own:
        alphabet["#"] = Symbol("#", "# (wall)")
    alphabet |= {each: Symbol(each, each) for each in own}
    return alphabet | {"G": Symbol("G", "G (goal), or name the symbol in rewards")}


def _goals(grid: Grid, endings: dict[str, float]) -> str:
    """`G`, and any other ending that pays a positive reward, or with no `G` as much as any."""
    endings = {symbol: each for symbol, each in endings.items() if ord(symbol) in grid.cells}
    best = None if "G" in endings else max(endings.values(), default=None)
    return "".join(key for key, each in endings.items() if key == "G" or each > 0 or each == best)


def _target(grid: Grid, cell: Sequence[int], barred: str) -> tuple[int, int]:
    if np.shape(cell) != (2,):
        raise ValueError(f"A jump leads to a (row, column), counted from 0, not to {cell!r}")
    row = checks.integer("A jump's row", cell[0], 0, grid.height - 1)
    column = checks.integer("A jump's column", cell[1], 0, grid.width - 1)
    if (symbol := grid.rows[row][column]) in "#" + barred:
        raise ValueError(f"A jump must lead to a cell to stand in, but {row, column} is {symbol!r}")
    return row, column


def _wind(grid: Grid, wind: Sequence[int]) -> tuple[int, ...]:
    if np.shape(wind) != (grid.width,):
        raise ValueError(f"wind needs a number for each of {grid.width} columns, not {wind!r}")
    return tuple(checks.integer("wind", each, -grid.height, grid.height) for each in wind)


def _geometry(grid: Grid, rules: Rules, wind: Sequence[int] | None) -> Geometry:
    labels = {key: f"{key * key.isalpha()}{each:+g}" for key, each in rules.rewards}
    jumps = {
        (cell % grid.width, cell // grid.width): (column, row)
        for symbol, (row, column) in rules.jumps
        for cell in np.flatnonzero(cells_with(grid, symbol)).tolist()
    }
    hazards = "".join(each for each in rules.terminals + rules.restarts if each not in rules.goals)
    return Geometry.board(
        grid.rows,
        wind,
        actions=rules.actions,
        goals=rules.goals,
        hazards=hazards,
        labels=labels | {"G": "G"},
        jumps=jumps,
    )
