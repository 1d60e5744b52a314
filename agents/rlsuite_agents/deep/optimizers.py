"""An optimizer's state, kept at fixed addresses: compiled code and CUDA graphs point at it."""

from typing import Any

import torch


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
        group["fused"] = True
        for weights in group["params"]:
            moments = {name: torch.zeros_like(weights) for name in ("exp_avg", "exp_avg_sq")}
            optimizer.state[weights] = {"step": weights.new_zeros(()), **moments}


def load_in_place(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """`load_state_dict` for a prepared Adam, which would replace its tensors and options."""
    every = [weights for group in optimizer.param_groups for weights in group["params"]]
    for index, weights in enumerate(every):
        for name, tensor in optimizer.state[weights].items():
            if index in saved["state"]:
                tensor.copy_(saved["state"][index][name].view_as(tensor))
            else:
                tensor.zero_()
