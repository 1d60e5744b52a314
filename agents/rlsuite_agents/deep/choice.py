"""Which back end a policy trains on."""

from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from stable_baselines3.dqn.policies import DQNPolicy

from rlsuite_agents.deep import optimizers
from rlsuite_agents.deep.dense.adam import Adam
from rlsuite_agents.deep.dense.learner import Trainer
from rlsuite_agents.deep.dense.runner import DenseRunner
from rlsuite_agents.deep.dense.scope import why_not_dense
from rlsuite_agents.deep.graphs import is_safe_to_capture
from rlsuite_agents.deep.hooks import PolicyWatch, users_torch_code
from rlsuite_agents.deep.torch_network import Plan, TorchNetwork


class Wish(NamedTuple):
    """All that the choice depends on, besides the insides of the policy."""

    policy: DQNPolicy
    objective: Any
    device: torch.device
    batch_size: int
    n_envs: int
    max_grad_norm: float
    backend: Literal["auto", "dense", "torch"]
    cuda_graphs: bool | Literal["auto"]
    is_normalized: bool

    def why_not_dense(self, on_cpu: bool) -> str | None:
        policy, objective = self.policy, self.objective
        if self.backend == "torch":
            return 'backend="torch"'
        if reason := why_not_dense(policy, self.batch_size):
            return reason
        if objective.online is not policy.q_net or objective.target is not policy.q_net_target:
            return "the model's networks are not its policy's"
        if self.is_normalized:
            return "VecNormalize rescales each batch"
        return None if on_cpu else f"the device is {self.device}"


class NetworkChoice:
    """The dense back end wherever it applies, and else torch. It holds until `has_changed()`."""

    network: DenseRunner | TorchNetwork

    def __init__(
        self, wish: Wish, earlier: "NetworkChoice | None", generator: np.random.Generator
    ) -> None:
        policy, objective = wish.policy, wish.objective
        optimizers.prepare(policy.optimizer)
        self.wish, self.why_torch = wish, wish.why_not_dense(wish.device.type == "cpu")
        if self.why_torch and wish.backend == "dense":
            raise ValueError(f'backend="dense", but {self.why_torch}')
        if self.why_torch:
            captures = wish.cuda_graphs
            if captures == "auto":
                captures = is_safe_to_capture(objective.online) and not users_torch_code(policy)
            self.network = TorchNetwork(Plan(*wish[:6], captures), generator)
        else:
            was_dense = earlier is not None and isinstance(earlier.network, DenseRunner)
            adam = Adam.of(policy, earlier.network.trainer.adam if was_dense else None)  # type: ignore[union-attr]
            settings = wish.batch_size, objective.loss, objective.double_q, wish.max_grad_norm
            self.network = DenseRunner(
                policy, Trainer.of(objective.online, adam, *settings), wish.n_envs
            )
        self._watch = PolicyWatch(policy)

    def has_changed(self) -> bool:
        is_dense = isinstance(self.network, DenseRunner)
        is_uneven = is_dense and len(set(self.network.trainer.adam.steps.tolist())) > 1  # type: ignore[union-attr]
        return is_uneven or self._watch.has_changed()
