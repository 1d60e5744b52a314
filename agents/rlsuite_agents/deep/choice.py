"""Which back end a policy trains on."""

from typing import Literal, NamedTuple

import numpy as np

from rlsuite_agents.deep import optimizers
from rlsuite_agents.deep.dense.runner import DenseRunner
from rlsuite_agents.deep.dense.scope import why_not_dense
from rlsuite_agents.deep.graphs import is_safe_to_capture
from rlsuite_agents.deep.hooks import PolicyWatch, users_torch_code
from rlsuite_agents.deep.objectives import Plan
from rlsuite_agents.deep.torch_network import TorchNetwork


class Wish(NamedTuple):
    """All that the choice depends on, besides the insides of the policy."""

    plan: Plan
    backend: Literal["auto", "dense", "torch"]
    cuda_graphs: bool | Literal["auto"]
    generator: np.random.Generator

    def why_not_dense(self, on_cpu: bool) -> str | None:
        if self.backend == "torch":
            return 'backend="torch"'
        reason = why_not_dense(self.plan.policy, self.plan.objective)
        return reason if on_cpu else f"the device is {self.plan.device}"


class NetworkChoice:
    """The dense back end wherever it applies, and else torch. It holds until `has_changed()`."""

    network: DenseRunner | TorchNetwork

    def __init__(self, wish: Wish) -> None:
        plan, policy = wish.plan, wish.plan.policy
        optimizers.prepare(policy.optimizer)
        self.wish, self.why_torch = wish, wish.why_not_dense(plan.device.type == "cpu")
        if self.why_torch and wish.backend == "dense":
            raise ValueError(f'backend="dense", but {self.why_torch}')
        if self.why_torch:
            captures = wish.cuda_graphs
            if captures == "auto":
                is_safe = is_safe_to_capture(plan.objective.online)
                captures = is_safe and not users_torch_code(policy)
            self.network = TorchNetwork(plan, captures, wish.generator)
        else:
            self.network = DenseRunner(plan, wish.generator)
        self.has_changed = PolicyWatch(policy, is_dense=not self.why_torch).has_changed
