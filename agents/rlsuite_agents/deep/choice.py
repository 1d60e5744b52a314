"""Which back end a policy trains on."""

from rlsuite_agents.deep import optimizers
from rlsuite_agents.deep.dense.backend import DenseBackend
from rlsuite_agents.deep.dense.scope import why_not_dense
from rlsuite_agents.deep.hooks import PolicyWatch
from rlsuite_agents.deep.objectives import Plan
from rlsuite_agents.deep.torch_backend import TorchBackend


def why_torch(plan: Plan) -> str | None:
    """Why the dense back end cannot follow the plan."""
    if plan.backend == "torch":
        return 'backend="torch"'
    if plan.device.type != "cpu":
        return f"the device is {plan.device}"
    return why_not_dense(plan.policy, plan.objective)


class BackendChoice:
    """The dense back end wherever it applies, and else torch. It holds until `has_changed()`."""

    backend: DenseBackend | TorchBackend

    def __init__(self, plan: Plan) -> None:
        optimizers.prepare(plan.policy.optimizer)
        self.plan, self.why_torch = plan, why_torch(plan)
        if self.why_torch and plan.backend == "dense":
            raise ValueError(f'backend="dense", but {self.why_torch}')
        self.backend = TorchBackend(plan) if self.why_torch else DenseBackend(plan)
        self.has_changed = PolicyWatch(plan.policy, is_dense=not self.why_torch).has_changed
