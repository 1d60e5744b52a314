"""The cliff-walking environment."""

from typing import TYPE_CHECKING

from gym_rlsuite import checks
from gym_rlsuite.cliff.model import RULES, cliff_mdp
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import COMPASS, Geometry
from gym_rlsuite.grids.legend import Legend
from gym_rlsuite.grids.reader import CLIFF_MAP, GridSource, read_grid

if TYPE_CHECKING:
    from gym_rlsuite.rendering.viewer import Viewer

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
        super().__init__(cliff_mdp(self.map, RULES[rules]._replace(slip=self.slip)), render_mode)

    def make_viewer(self) -> "Viewer":
        from gym_rlsuite.cliff.viewer import CliffViewer

        return CliffViewer(self)
