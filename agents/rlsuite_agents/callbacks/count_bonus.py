"""Count-based exploration (Strehl and Littman 2008) on a grid over the observations."""

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback

from gym_rlsuite import checks

_MOST_CELLS = 10_000_000


class CountBonusCallback(BaseCallback):
    """Adds `scale * (1 / sqrt(n) - 1)` to the reward of a step into a cell that has had n visits.

    The agent learns from the sum, while monitors and logs keep the env's own rewards. The bonus is
    never positive, so it cannot make it pay to stay away from a goal.

    :param bins: the number of cells along each axis of a bounded `Box`.
    """

    def __init__(self, scale: float = 1.0, bins: int = 25) -> None:
        super().__init__()
        self.scale = checks.number("scale", scale, 0)
        self.bins = checks.integer("bins", bins, 1)
        self.visits = np.zeros(0, np.int64)

    def _init_callback(self) -> None:
        space = self.model.observation_space
        if not (isinstance(space, spaces.Box) and space.is_bounded()):
            raise ValueError(f"CountBonusCallback needs a bounded Box of observations, not {space}")
        if self.model.get_vec_normalize_env() is not None:
            raise ValueError("CountBonusCallback cannot count under VecNormalize")
        if self.bins**space.low.size > _MOST_CELLS:
            raise ValueError(f"{self.bins} bins on {space.low.size} axes are too many cells")
        self._low = space.low.astype(float).ravel()
        self._width = np.maximum(space.high.ravel() - self._low, 1e-300) / self.bins
        if self.visits.shape != (shape := (self.bins,) * space.low.size):
            self.visits = np.zeros(shape, np.int64)

    def _on_step(self) -> bool:
        for env, info in enumerate(self.locals["infos"]):
            observation = np.ravel(info.get("terminal_observation", self.locals["new_obs"][env]))
            place = np.clip((observation - self._low) / self._width, 0, self.bins - 1)
            cell = tuple(place.astype(int))
            self.visits[cell] += 1
            self.locals["rewards"][env] += self.scale * (self.visits[cell] ** -0.5 - 1)
        return True
