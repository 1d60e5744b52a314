"""Action masks for SB3's `evaluate_policy`, and so for `EvalCallback`, which pass none on."""

import inspect
from typing import Any
from weakref import WeakSet

import numpy as np
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv

from rlsuite_agents.loops.masks import ActionMasks

_MASKED: WeakSet[VecEnv] = WeakSet()
"""The envs that have given a mask. Some give none at a reset, or where all actions are allowed."""


def masks_in_evaluation(
    observation: Any, n_actions: int, only_of: object = None
) -> np.ndarray | None:
    """A row for each sub-environment, if `evaluate_policy` is asking about this observation.

    None otherwise, and for an env without masks. It reads the `locals()` that `evaluate_policy`
    gives its own callback.

    :param only_of: a policy, which counts only if it is itself what is evaluated.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not evaluate_policy.__code__:
        frame = frame.f_back
    variables = {} if frame is None else frame.f_locals
    if variables.get("observations") is not observation:
        return None
    if only_of is not None and variables["model"] is not only_of:
        return None
    reader, masks = ActionMasks(variables["env"], n_actions, {}), []
    for env in range(variables["env"].num_envs):
        is_start = "dones" not in variables or variables["dones"][env]
        info = reader.vec_env.reset_infos[env] if is_start else variables["infos"][env]
        masks.append(reader.after_step(env, info, False))
    if reader.are_used or any("action_mask" in info for info in variables.get("infos", ())):
        _MASKED.add(reader.vec_env)
    elif "dones" in variables and reader.vec_env not in _MASKED:
        return None
    return np.array([np.ones(n_actions, bool) if each is None else each for each in masks])
