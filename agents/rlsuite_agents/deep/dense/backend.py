"""The dense back end: updating, choosing actions and moving the target, as compiled calls."""

from typing import NamedTuple, cast

import numpy as np

from gym_rlsuite.jit.calls import Call, Calls, bind
from rlsuite_agents.deep.dense.heads import Dueling, Expectation, Greedy, NoiseSource
from rlsuite_agents.deep.dense.inputs import Encoding, FourierFeatures
from rlsuite_agents.deep.dense.losses import LOSSES, CategoricalLoss, Passes, TDLoss
from rlsuite_agents.deep.dense.scope import n_inputs_of
from rlsuite_agents.deep.layers import RandomFourierFeatures
from rlsuite_agents.deep.networks import DeepQNetwork
from rlsuite_agents.deep.objectives import PASSES, CategoricalObjective, Plan, TDObjective
from rlsuite_agents.deep.packing import Packing
from rlsuite_agents.deep.replay import Batch
from rlsuite_agents.mlp.network import Gradients, Network, Workspace, array_of, noise_size
from rlsuite_agents.mlp.optimizers import STEP_INFO, GradientStep, Polyak, steps_of


class _Pass(NamedTuple):
    """Through a Q-network, from inputs that are already encoded."""

    forward: list[Call]
    backward: list[Call]
    outputs: np.ndarray  # (heads, atoms, samples)
    deltas: np.ndarray


class DenseBackend:
    """Fill `batch` and call `update`, or fill the acting arrays and call `greedy_actions`.

    A compiled learner runs `gradient_step`, `choose` and `update_target` itself.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, policy = plan, plan.policy
        self.online = cast(DeepQNetwork, policy.q_net)
        self.n_actions = int(self.online.action_space.n)
        width = Packing(policy.observation_space).width
        self.batch = Batch.create(plan.batch_size, width, self.n_actions)
        self.errors = np.zeros(plan.batch_size, np.float32)
        self.acting_rows = np.zeros((plan.n_envs, width), np.float32)
        self.acting_forbidden = np.zeros((plan.n_envs, self.n_actions), bool)
        self.actions = np.zeros(plan.n_envs, np.int64)
        self.step_info, self.tau = np.zeros(1, STEP_INFO), np.zeros(1)
        self.gradients = Gradients(list(self.online.parameters()))

        self.choose = Calls.of(self._choosing())
        steps = Calls.of(steps_of(policy.optimizer, self.gradients, self.step_info))
        limit = self.gradients.flat, float(plan.max_grad_norm)
        step = GradientStep(Calls.of(self._finding_gradient()), *limit, steps, self.step_info)
        self.gradient_step = Calls.of([bind(GradientStep.step, step)])
        online, target = (
            [array_of(each).reshape(-1) for each in network.parameters()]
            for network in (self.online, policy.q_net_target)
        )
        self.update_target = Calls.of(
            bind(Polyak.update, Polyak(source, follower, self.tau))
            for source, follower in zip(online, target, strict=True)
        )

    def update(self) -> float:
        """One gradient step. It returns the loss; after a NaN, the weights are as before."""
        self.step_info["learning_rate"] = float(self.plan.policy.optimizer.param_groups[0]["lr"])
        self.gradient_step()
        return self.step_info["loss"].item()

    def greedy_actions(self) -> np.ndarray:
        self.choose()
        return self.actions

    def polyak_update(self, tau: float) -> None:
        self.tau[0] = tau
        self.update_target()

    def show_gradients(self) -> None:
        """Make `.grad` the last update's."""
        self.gradients.show()

    def _choosing(self) -> list[Call]:
        workspace = Workspace(len(self.actions))
        draw, [noise] = self._noise(1)
        acting = self._pass(self.online, workspace, noise)
        greedy = self._greedy(acting, self.acting_forbidden, self.actions)
        return [*draw, self._encode(self.acting_rows, workspace), *acting.forward, *greedy]

    def _finding_gradient(self) -> list[Call]:
        batch, workspace = self.batch, Workspace(len(self.errors))
        objective = self.plan.objective
        draw, noise = self._noise(PASSES)
        learning = self._pass(self.online, workspace, noise[0], self.gradients)
        valuing = self._pass(cast(DeepQNetwork, objective.target), workspace, noise[1])
        next_actions = np.zeros(len(self.errors), np.int64)
        if objective.double_q:  # the online network picks the next action
            picking = self._pass(self.online, workspace, noise[2])
            greedy = self._greedy(picking, batch.forbidden, next_actions)
            looking_ahead = [*picking.forward, *greedy, *valuing.forward]
        else:
            greedy = self._greedy(valuing, batch.forbidden, next_actions)
            looking_ahead = [*valuing.forward, *greedy]
        arrays = valuing.outputs, learning.outputs, learning.deltas
        loss = self._loss(Passes(batch, next_actions, *arrays, self.errors, self.step_info))
        return [
            *draw,
            self._encode(batch.next_observations, workspace),
            *looking_ahead,
            bind(type(loss).find_targets, loss),
            self._encode(batch.observations, workspace),
            *learning.forward,
            bind(type(loss).find_deltas, loss),
            *learning.backward,
        ]

    def _loss(self, passes: Passes) -> TDLoss | CategoricalLoss:
        if isinstance(self.plan.objective, TDObjective):
            return TDLoss(passes, LOSSES[self.plan.objective.loss])
        atoms = array_of(self.plan.objective.online.support)
        targets = np.zeros((len(self.errors), len(atoms)), np.float32)
        return CategoricalLoss(passes, atoms, targets, np.zeros_like(atoms))

    def _noise(self, n_passes: int) -> tuple[list[Call], np.ndarray]:
        noise = np.zeros((n_passes, noise_size(self.online.q_net)), np.float32)
        if not noise.size:
            return [], noise
        return [bind(NoiseSource.draw, NoiseSource.of(self.plan.generator, noise))], noise

    def _encode(self, rows: np.ndarray, workspace: Workspace) -> Call:
        inputs = workspace.inputs(n_inputs_of(self.online)).values
        return bind(Encoding.encode, Encoding.of(self.online.observation_space, rows, inputs))

    def _pass(
        self,
        q_net: DeepQNetwork,
        workspace: Workspace,
        noise: np.ndarray,
        gradients: Gradients | None = None,
    ) -> _Pass:
        network = Network(q_net.q_net, n_inputs_of(q_net), workspace, gradients, noise)
        forward, backward, extractor = network.forward, network.backward, q_net.features_extractor
        if type(extractor) is RandomFourierFeatures:
            features = FourierFeatures.of(array_of(extractor.frequencies), network.inputs.values)
            forward = [bind(FourierFeatures.encode, features), *forward]
        if q_net.dueling:
            dueling = Dueling(*(each.reshape(q_net.n_heads, -1) for each in network.outputs))
            forward = [*forward, bind(Dueling.forward, dueling)]
            backward = [bind(Dueling.backward, dueling), *backward]
        shape = q_net.n_heads, -1, workspace.n_samples
        return _Pass(forward, backward, *(each.reshape(shape) for each in network.outputs))

    def _greedy(self, done: _Pass, forbidden: np.ndarray, actions: np.ndarray) -> list[Call]:
        outputs, calls = done.outputs[: self.n_actions], []
        values = outputs.reshape(-1, len(actions))
        if isinstance(self.plan.objective, CategoricalObjective):
            values = np.zeros((self.n_actions, len(actions)), np.float32)
            atoms, scratch = (
                array_of(self.plan.objective.online.support),
                np.zeros((2, len(actions)), np.float32),
            )
            calls = [bind(Expectation.forward, Expectation(outputs, atoms, values, scratch))]
        return [*calls, bind(Greedy.choose, Greedy(values, forbidden, actions))]
