"""A gridworld whose map is replaced by a second one, as in the blocking and shortcut mazes."""

import inspect
from typing import Any, NamedTuple

import numpy as np

from gym_rlsuite import checks
from gym_rlsuite.changing import ChangingEnv
from gym_rlsuite.dynamics import TableDynamics
from gym_rlsuite.env import KernelEnv
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.grids.reader import GridSource
from gym_rlsuite.gridworld.env import GridworldEnv
from gym_rlsuite.gridworld.model import gridworld_mdp, idle_cells
from gym_rlsuite.jit import kernel_methods
from gym_rlsuite.streams import Stream

STEPS = 2
"""The place in the state vector, after a table's two, of the steps in all episodes so far."""


@kernel_methods
class TwoTables(NamedTuple):
    before: TableDynamics
    after: TableDynamics
    change_step: int
    observations: np.ndarray

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        table = self.before if state[STEPS] < self.change_step else self.after
        table.reset(state, stream)

    def step(self, state: np.ndarray, action: int, stream: Stream) -> tuple[float, bool, bool]:
        if not 0 <= state[0] < len(self.observations):
            raise IndexError("state[0] has been set to a number that is no state of this env")
        state[STEPS] += 1
        if state[STEPS] <= self.change_step:
            return self.before.step(state, action, stream)
        return self.after.step(state, action, stream)

    def observe(self, state: np.ndarray, out: np.ndarray) -> Any:
        return self.observations[state[0]]

    def action_mask(self, state: np.ndarray) -> None:
        return None


class ChangingGridworldEnv(ChangingEnv):
    """The gridworld `before` for `change_step` steps, over all episodes, and then `after`.

    A seeded reset starts the count again. Each of the two has exact answers of its own.
    """

    metadata = GridworldEnv.metadata
    why_no_model = "changes its map. Ask about env.unwrapped.before or env.unwrapped.after"

    def __init__(
        self,
        before: GridworldEnv,
        after: GridworldEnv,
        change_step: int,
        render_mode: str | None = None,
    ) -> None:
        if (shape := before.map.cells.shape) != after.map.cells.shape:
            raise ValueError(f"second_map must have the shape {shape}, not {after.map.cells.shape}")
        self.before, self.after, self.has_goal = before, after, before.has_goal or after.has_goal
        self.change_step = checks.integer("change_step", change_step, 0, 2**62)
        # Whoever stands where a wall appears can still walk out of it.
        is_idle = idle_cells(before.map, before.rules) & idle_cells(after.map, after.rules)
        tables = before.mdp.dynamics, gridworld_mdp(after.map, after.rules, is_idle).dynamics
        dynamics = TwoTables(*tables, self.change_step, before.mdp.observations)
        super().__init__(dynamics, np.zeros(3, np.int64), before.mdp.n_actions, render_mode)

    @property
    def has_changed(self) -> bool:
        return self.state[STEPS] >= self.change_step

    @property
    def geometry(self) -> Geometry | None:  # type: ignore[override]
        return (self.after if self.has_changed else self.before).geometry


def make_gridworld(
    *,
    second_map: GridSource | None = None,
    change_step: int | None = None,
    render_mode: str | None = None,
    **settings: Any,
) -> KernelEnv:
    """A `GridworldEnv` with these settings, which has `second_map` after `change_step` steps."""
    if second_map is None and change_step is None:
        return GridworldEnv(**settings, render_mode=render_mode)
    if second_map is None or change_step is None:
        raise ValueError("second_map and change_step go together")
    before = GridworldEnv(**settings)
    settings["map"] = second_map
    after = GridworldEnv(**settings)
    return ChangingGridworldEnv(before, after, change_step, render_mode)


# Gymnasium reads an entry point's metadata, and the command checks arguments by its signature.
_change = list(inspect.signature(make_gridworld).parameters.values())[:2]
_signature = inspect.Signature([*inspect.signature(GridworldEnv).parameters.values(), *_change])
vars(make_gridworld).update(metadata=GridworldEnv.metadata, __signature__=_signature)
