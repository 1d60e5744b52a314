"""The env that `tabulate` returns."""

import warnings
from typing import Any

import gymnasium as gym

from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.geometry import geometry_of, place
from gym_rlsuite.tabulation.renderer import Renderer
from gym_rlsuite.tabulation.table import Table


class TabulatedEnv(FiniteEnv):
    """Steps the table of `source`, and draws as that does."""

    def __init__(self, table: Table, source: gym.Env, renderer: Renderer) -> None:
        base = source.unwrapped
        own_modes = [*base.metadata.get("render_modes", ()), base.render_mode, None]
        self._own_modes = own_modes if type(base).render is not gym.Env.render else []
        modes = filter(None, dict.fromkeys([*self._own_modes, *self.metadata["render_modes"]]))
        self.metadata = self.metadata | base.metadata | {"render_modes": list(modes)}
        super().__init__(table.mdp, base.render_mode if self._own_modes else None)
        self.name, self.has_goal = type(base).__name__, table.mdp.knows_success
        try:
            self.geometry = geometry_of(source) and place(source, table.mdp).restated()
        except ValueError as error:  # which must not stand in the way of exact answers
            warnings.warn(f"The table of {self.name} has no geometry. {error}", stacklevel=2)
        self.source_attributes = {
            name for name in vars(base).keys() - {*dir(self)} if name[0] != "_"
        }
        self._truncations, self._renderer = table.truncations, renderer
        if self._truncations is not None:
            self.why_stepwise = f"{self.name} truncates episodes by their state"

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, ended, _, info = super().step(action)
        truncated = self._truncations is not None and bool(self._truncations[self.state[1]])
        return observation, reward, ended and not truncated, truncated, info

    @property
    def draws_itself(self) -> bool:
        return "rgb_array" in self._own_modes

    def render(self) -> Any:
        if self.render_mode not in self._own_modes:
            return super().render()
        state, outcome = self.state.tolist()
        return self._renderer.render(self.mdp, state, outcome, self.episode_steps, self.render_mode)

    def close(self) -> None:
        super().close()
        self._renderer.close()

    def __str__(self) -> str:
        return f"<table of {self.name}>"
