"""Action masks for SB3's `evaluate_policy`, and so for `EvalCallback`, which pass none on."""

import inspect
from typing import Any

import numpy as np
from stable_baselines3.common.evaluation import evaluate_policy

from rlsuite_agents.loops.masks import ActionMasks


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
    if not reader.are_used and "dones" in variables:  # some envs give none until their first step
        return None
    return np.array([np.ones(n_actions, bool) if each is None else each for each in masks])
