"""Cliff walking, which is a gridworld with fixed rules."""

import functools

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import COMPASS, Geometry
from gym_rlsuite.grids.grid import Grid
from gym_rlsuite.grids.legend import Legend
from gym_rlsuite.grids.reader import CLIFF_MAP, GridSource, read_grid
from gym_rlsuite.gridworld.model import Rules, gridworld_mdp, idle_cells
from gym_rlsuite.mdp import FiniteMDP

STEP_REWARD, FALL_REWARD = -1.0, -100.0
RULES = {
    "terminal": Rules((("F", 50.0), ("C", FALL_REWARD)), STEP_REWARD, goals="F", terminals="FC"),
    "classic": Rules((("C", FALL_REWARD),), STEP_REWARD, goals="F", terminals="F", restarts="C"),
}
TEXTBOOK_MAP = (
    "............",
    "............",
    "............",
    "SCCCCCCCCCCG",
)


class CliffEnv(FiniteEnv):
    """Walk from the start to the goal without stepping into the cliff.

    Observation: the cell's number, row by row.
    Action: up, right, down or left. With `slip / 2` each, the move goes to one side instead.
    Reward: -1 a step and -100 a fall. The step into the goal pays +50 under `"terminal"` rules.
    Ending: the goal. A fall also ends the episode (`"terminal"`), or leads back to the start
    (`"classic"`).
    """

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 6}  # noqa: RUF012
    viewer_entry_point = "gym_rlsuite.cliff.viewer:CliffViewer"

    def __init__(
        self,
        rules: str = "classic",
        map: GridSource = TEXTBOOK_MAP,
        slip: float = 0.0,
        render_mode: str | None = None,
        legend: Legend = None,
    ) -> None:
        self.rules = checks.choice("rules", rules, RULES)
        self.slip = checks.number("slip", slip, 0, 1)
        self.map = read_grid(map, "map", legend, CLIFF_MAP)
        self.geometry = Geometry.board(self.map.rows, actions=COMPASS, labels={"F": "G"})
        super().__init__(_model(self.map, RULES[rules]._replace(slip=self.slip)), render_mode)


@functools.lru_cache(maxsize=4)
def _model(grid: Grid, rules: Rules) -> FiniteMDP:
    grid.require_route(from_every_start=True)
    is_shut_in = ~grid.leads_to_finish.ravel()
    return gridworld_mdp(grid, rules, idle_cells(grid, rules) | is_shut_in)
