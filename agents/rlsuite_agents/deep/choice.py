"""Which back end a policy trains on."""

from rlsuite_agents.deep import optimizers
from rlsuite_agents.deep.dense.runner import DenseRunner
from rlsuite_agents.deep.dense.scope import why_not_dense
from rlsuite_agents.deep.hooks import PolicyWatch
from rlsuite_agents.deep.objectives import Plan
from rlsuite_agents.deep.torch_network import TorchNetwork


def why_torch(plan: Plan) -> str | None:
    """Why the dense back end cannot follow the plan."""
    if plan.backend == "torch":
        return 'backend="torch"'
    if plan.device.type != "cpu":
        return f"the device is {plan.device}"
    return why_not_dense(plan.policy, plan.objective)


class NetworkChoice:
    """The dense back end wherever it applies, and else torch. It holds until `has_changed()`."""

    network: DenseRunner | TorchNetwork

    def __init__(self, plan: Plan) -> None:
        optimizers.prepare(plan.policy.optimizer)
        self.plan, self.why_torch = plan, why_torch(plan)
        if self.why_torch and plan.backend == "dense":
            raise ValueError(f'backend="dense", but {self.why_torch}')
        self.network = TorchNetwork(plan) if self.why_torch else DenseRunner(plan)
        self.has_changed = PolicyWatch(plan.policy, is_dense=not self.why_torch).has_changed
