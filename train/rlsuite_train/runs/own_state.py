"""What a user's subclass adds to a model, where the model's own file does not bring it back."""

import inspect
from typing import Any

import torch

from gym_rlsuite.jit.sources import instructions_of
from gym_rlsuite.stock import is_library
from rlsuite_agents.core.agent import Agent
from rlsuite_agents.files.codec import unstorable
from rlsuite_agents.files.model_file import users_names

_HAS_STATE_DICT = (torch.nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)


def left_out(model: Any) -> list[str]:
    """The user's attributes that are not read back from `model.zip`."""
    saved_anyway = {*model._excluded_save_params(), *model._get_torch_save_params()[0]}
    if isinstance(model, Agent):
        own = {name: getattr(model, name) for name in users_names(model)}
        names = {name for name, value in own.items() if unstorable(value)}
    else:  # whose pickles are never opened
        classes = type(model).__mro__
        names = _assigned([each for each in classes if not is_library(each.__module__)])
        names -= _assigned([each for each in classes if is_library(each.__module__)])
    return sorted(names & vars(model).keys() - saved_anyway)


def state_of(model: Any) -> dict[str, Any]:
    """For a checkpoint. Functions are left to the code that makes the model again."""
    state: dict[str, Any] = {"values": {}, "state_dicts": {}, "lost": []}
    for name in left_out(model):
        value = getattr(model, name)
        if isinstance(value, _HAS_STATE_DICT) and not unstorable(parts := dict(value.state_dict())):
            state["state_dicts"][name] = parts
        elif not unstorable(value):
            state["values"][name] = value
        elif not (inspect.isroutine(value) or inspect.isclass(value)):
            state["lost"].append(name)
    return state


def restore(model: Any, state: dict[str, Any]) -> list[str]:
    """Returns the names of the attributes that could not be brought back."""
    lost = list(state["lost"])
    for name, value in state["values"].items():
        setattr(model, name, value)
    for name, parts in state["state_dicts"].items():
        if isinstance(made := getattr(model, name, None), _HAS_STATE_DICT):
            made.load_state_dict(parts)
        else:
            lost.append(name)
    return lost


def _assigned(classes: list[type]) -> set[str]:
    """The names of the attributes that these classes' methods set."""
    methods = [inspect.unwrap(each) for cls in classes for each in vars(cls).values()]
    return {
        instruction.argval
        for method in filter(inspect.isfunction, methods)
        for instruction in instructions_of(method.__code__)
        if instruction.opname == "STORE_ATTR"
    }
