"""Readying an optimizer for compiled code and CUDA graphs, and making it again from a file."""

import operator
from typing import Any

import torch
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.dqn.policies import DQNPolicy

from rlsuite_agents.files.allowed import storable_class
from rlsuite_agents.files.codec import unstorable
from rlsuite_agents.files.model_file import require_whole

storable_class(RMSpropTFLike)
_FORM = operator.attrgetter("dtype", "device")


def is_adam(optimizer: torch.optim.Optimizer) -> bool:
    """Whether it is Adam or AdamW with options that torch's fused kernel covers."""
    options = ("amsgrad", "differentiable", "foreach")
    is_plain = not any(group.get(name) for group in optimizer.param_groups for name in options)
    return type(optimizer) in (torch.optim.Adam, torch.optim.AdamW) and is_plain


def prepare(optimizer: torch.optim.Optimizer) -> None:
    """Give Adam the state that it would make at its first step, and its one-call kernel."""
    if not is_adam(optimizer):
        return
    for group in optimizer.param_groups:
        group["fused"] = all(each.is_contiguous() for each in group["params"]) or None
        for weights in group["params"]:
            state = optimizer.state[weights]
            if not state:
                state["step"] = torch.zeros(())
                state |= {name: torch.zeros_like(weights) for name in ("exp_avg", "exp_avg_sq")}
            for name in ("exp_avg", "exp_avg_sq"):  # neither kernel checks shapes or strides
                if state[name].shape != weights.shape:
                    raise ValueError(
                        f"The optimizer's {name} has the shape {tuple(state[name].shape)}, and its "
                        f"weights {tuple(weights.shape)}: make a new optimizer"
                    )
                if _FORM(state[name]) != _FORM(weights) or state[name].stride() != weights.stride():
                    state[name] = torch.empty_like(weights).copy_(state[name])
            state["step"] = torch.as_tensor(
                state["step"], dtype=torch.float32, device=weights.device
            )


def describe(policy: DQNPolicy) -> dict[str, Any]:
    """What it takes to make the optimizer again, which a user may have replaced."""
    # A file holds the policy as it is without `torch.compile`.
    names = {id(each): name.removeprefix("_orig_mod.") for name, each in policy.named_parameters()}
    groups = [
        [names.get(id(each)) for each in group["params"]] for group in policy.optimizer.param_groups
    ]
    return {"class": unstorable(type(policy.optimizer)) or type(policy.optimizer), "groups": groups}


def rebuild(policy: DQNPolicy, description: dict[str, Any], own_class: type | None) -> None:
    if own_class is None and description == describe(policy):
        return
    optimizer_class = own_class or description["class"]
    require_whole("optimizer_class", optimizer_class)
    groups = [{"params": list(map(policy.get_parameter, names))} for names in description["groups"]]
    policy.optimizer = optimizer_class(groups, lr=policy.optimizer.param_groups[0]["lr"])
