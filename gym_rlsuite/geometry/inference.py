"""A geometry for an env that states none, from its observations and its transitions."""

from typing import Any

import numpy as np

from gym_rlsuite.geometry.description import Geometry
from gym_rlsuite.mdp import FiniteMDP


def infer(observations: np.ndarray, mdp: FiniteMDP | None, shape: Any = None) -> Geometry:
    if mdp is None:
        return Geometry.chain("State", range(len(observations)))
    names = [str(name) for name in mdp.action_names or ()]
    ticks = [str(name) for name in mdp.state_names] if mdp.state_names else range(mdp.n_states)
    return Geometry.chain("State", ticks, cells=np.arange(mdp.n_states), actions=names)
