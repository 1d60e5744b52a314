"""Finding a user's code in a torch policy, and noticing when the policy has been changed."""

import itertools
import operator
from typing import Any

import torch
from stable_baselines3.dqn.policies import DQNPolicy
from torch.nn.modules import module as torch_module
from torch.optim import optimizer as torch_optimizer

from gym_rlsuite.stock import replaced_method
from rlsuite_agents.deep.optimizers import is_adam
from rlsuite_agents.mlp import network, optimizers

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_STEP_HOOKS = ("pre_hooks", "post_hooks")
_METHODS = (
    *("forward", "features", "extract_features", "logits", "draw_noise"),
    *("set_training_mode", "train"),
)
_TENSOR_HOOKS = operator.attrgetter("_backward_hooks", "_post_accumulate_grad_hooks")
_BUFFERS = ("frequencies", "support")


def users_torch_code(policy: DQNPolicy) -> str | None:
    """A hook or a patched method, which only torch itself would call."""
    if any(_hook_tables(policy)) or any(map(any, map(_TENSOR_HOOKS, policy.parameters()))):
        return "a torch hook is registered"
    called = [each for each in policy.modules() if type(each) is not torch.nn.ModuleDict]
    methods = (replaced_method(each, _METHODS) for each in called)
    method = next(filter(None, methods), replaced_method(policy.optimizer, ["step", "zero_grad"]))
    return method and f"{method} has been replaced"


def _hook_tables(policy: DQNPolicy) -> list[dict[Any, Any]]:
    return [
        *(getattr(each, name) for each in policy.modules() for name in _HOOKS),
        *(getattr(torch_module, f"_global{name}") for name in _HOOKS),
        *(getattr(policy.optimizer, f"_optimizer_step_{name}", {}) for name in _STEP_HOOKS),
        *(getattr(torch_optimizer, f"_global_optimizer_{name}") for name in _STEP_HOOKS),
    ]


class PolicyWatch:
    """Sees new layers, tensors, hooks, patches and optimizer options. New values need no watching.

    It runs after every callback, so it holds flat lists that C can walk.
    """

    def __init__(self, policy: DQNPolicy, is_dense: bool) -> None:
        modules: list[Any] = list(policy.modules())
        optimizer = policy.optimizer
        self._policy, self._weights = policy, list(policy.parameters())
        self._trained = list(policy.q_net.parameters())
        hooks = _hook_tables(policy)
        self._empty = [table for table in hooks if not table]
        self._sized: list[Any] = [*filter(None, hooks), *map(vars, modules), vars(optimizer)]
        tables = [table for each in modules for table in (each._modules, each._parameters)]
        if is_dense or is_adam(optimizer):  # otherwise it makes its state as it goes
            tables += [optimizer.state, *optimizer.state.values()]
            self._weights += [each for state in optimizer.state.values() for each in state.values()]
            buffers = [each._buffers for each in modules if each._buffers.keys() & _BUFFERS]
            self._weights += [each[name] for each in buffers for name in each.keys() & _BUFFERS]
            tables += buffers
        self._options = [
            (vars(each), name) for each in modules for name in vars(each).keys() & network.OPTIONS
        ]
        self._parts = [table.values() for table in tables if table]
        self._sized += self._parts
        self._kept = list(itertools.chain(*self._parts))
        self._classes = list({type(each) for each in modules})
        self._seen = self._look()

    def has_changed(self) -> bool:
        are_same = all(map(operator.is_, itertools.chain(*self._parts), self._kept))
        return not are_same or any(self._empty) or self._look() != self._seen

    def _look(self) -> tuple[Any, ...]:
        optimizer = self._policy.optimizer
        return (
            optimizer,
            id(optimizer.state),
            type(optimizer).step,
            [
                (len(group["params"]), *map(group.get, optimizers.OPTIONS))
                for group in optimizer.param_groups
            ],
            list(itertools.starmap(dict.get, self._options)),
            sum(map(len, self._sized)),
            list(map(torch.Tensor.data_ptr, self._weights)),
            list(map(_TRAINING_FLAGS, self._trained)),
            list(map(torch.Tensor.stride, self._trained)),
            list(map(_FORWARD, self._classes)),
        )


_TRAINING_FLAGS = operator.attrgetter(
    "requires_grad", "_backward_hooks", "_post_accumulate_grad_hooks"
)
_FORWARD = operator.attrgetter("forward")
