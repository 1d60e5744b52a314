"""What a table reads of an env that has a twin: the row of each state, and its masks."""

from typing import Any

import numpy as np

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.rows import ListedRows, RowIndex
from gym_rlsuite.twins import Twin, inspect_env
from rlsuite_agents.loops.masks import ActionMasks
from rlsuite_agents.tabular.policy import TabularPolicy

Index = RowIndex | ListedRows


def rows_of(mdp: FiniteMDP, index: Index) -> np.ndarray:
    is_same = not isinstance(index, ListedRows) and index.space == mdp.observation_space
    return mdp.rows if is_same else index.rows(mdp.numbers)


def observing_rows(twin: Twin, index: Index) -> Dynamics | str:
    """The env's dynamics, observing row numbers, or why there are none."""
    if (table := twin.observations) is None:
        return "a table can be fused only with a finite model"
    mdp = twin.mdp
    is_models = mdp is not None and table is mdp.numbers
    return twin.observing(rows_of(mdp, index) if mdp and is_models else index.rows(table))


def learn_masks(policy: TabularPolicy, env: Any) -> None:
    """Masks that are known ahead keep `predict` lawful in states that training never meets."""
    if "action_mask" in env.unwrapped.reset_infos[0]:
        for sub_env in inspect_env(env).sub_envs[:1]:
            if (mdp := sub_env.twin.mdp) is not None and mdp.action_mask is not None:
                policy.array("masked")[rows_of(mdp, policy.index)] = ~mdp.action_mask


def forget_masks(policy: TabularPolicy, env: Any, infos: dict[int, Any]) -> None:
    """Those of an earlier env, if this one has none."""
    masked = policy.array("masked")
    if not ActionMasks(env, masked.shape[1], infos).are_used and masked.any():
        masked[:] = False
