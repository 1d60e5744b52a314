"""`PERDoubleDQN`: its arguments, `predict`, and putting a learner together."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv, Schedule, TrainFrequencyUnit
from stable_baselines3.dqn.policies import DQNPolicy

from gym_rlsuite import checks
from gym_rlsuite.streams import Stream
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.deep import optimizers
from rlsuite_agents.deep.base import DeepAgent
from rlsuite_agents.deep.dense import learner as dense
from rlsuite_agents.deep.dense.adam import Adam
from rlsuite_agents.deep.dense.scope import why_not_dense, work_of
from rlsuite_agents.deep.graphs import is_safe_to_capture
from rlsuite_agents.deep.objectives import Objective, TDObjective
from rlsuite_agents.deep.routine import COUNTS, Cadence, Routine
from rlsuite_agents.deep.threads import one_torch_thread
from rlsuite_agents.deep.torch_learner import TorchLearner
from rlsuite_agents.deep.torch_network import Plan, TorchNetwork

_WORK_PER_CHUNK = 3e8  # weights times samples: about 40 ms
_WORK_FOR_THREADS = 4e6


class PERDoubleDQN(DeepAgent):
    """SB3's DQN, with its arguments and defaults, plus double Q and prioritized replay.

    :param double_q: the online network picks the next action, and the target network values it.
    :param prioritized_replay: draw transitions in proportion to |TD error| ** `per_alpha`.
    :param per_beta: the exponent on importance weights. It rises from here to 1 over the run.
    :param loss: "huber", as in SB3, or "squared".
    :param dueling: the last layer gives a state's value and each action's advantage.
    :param exploration_decay: a factor per episode on epsilon, down to `exploration_final_eps`. It
        takes the place of `exploration_fraction`.
    :param learning_rate_decay: a factor per episode on the step size.
    :param backend: "auto" takes "dense", which is compiled, wherever it applies, and else "torch".
    :param cuda_graphs: on a GPU, replay each update and action as one captured graph. "auto"
        does so unless the network has layers of your own.
    :param fused: "auto" compiles env and agent into one loop where that gives the same result.
    """

    def __init__(
        self,
        policy: str | type[DQNPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule = 1e-4,
        buffer_size: int = 1_000_000,
        learning_starts: int = 100,
        batch_size: int = 32,
        tau: float = 1.0,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 4,
        gradient_steps: int = 1,
        replay_buffer_class: type | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        target_update_interval: int = 10_000,
        exploration_fraction: float = 0.1,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.05,
        max_grad_norm: float = 10,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        double_q: bool = True,
        prioritized_replay: bool = True,
        per_alpha: float = 0.6,
        per_beta: float = 0.4,
        loss: Literal["huber", "squared"] = "huber",
        dueling: bool = False,
        exploration_decay: float | None = None,
        learning_rate_decay: float | None = None,
        backend: Literal["auto", "dense", "torch"] = "auto",
        cuda_graphs: bool | Literal["auto"] = "auto",
        fused: bool | Literal["auto"] = "auto",
    ) -> None:
        self._counts = np.zeros(1, COUNTS)
        # DQN's own constructor would refuse an action space with a bare assertion.
        OffPolicyAlgorithm.__init__(
            self,
            policy,
            env,  # type: ignore[arg-type]
            learning_rate,
            buffer_size,
            learning_starts,
            batch_size,
            tau,
            gamma,
            train_freq,
            gradient_steps,
            replay_buffer_class=replay_buffer_class,
            replay_buffer_kwargs=replay_buffer_kwargs,
            optimize_memory_usage=optimize_memory_usage,
            n_steps=n_steps,
            policy_kwargs=policy_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            device=device,
            support_multi_env=True,
            seed=seed,
            sde_support=False,
        )
        self.target_update_interval, self.max_grad_norm = target_update_interval, max_grad_norm
        self.exploration_initial_eps = exploration_initial_eps
        self.exploration_final_eps = exploration_final_eps
        self.exploration_fraction = exploration_fraction
        self.exploration_decay, self.learning_rate_decay = exploration_decay, learning_rate_decay
        self.double_q, self.loss, self.dueling = double_q, loss, dueling
        self.prioritized_replay = prioritized_replay
        self.per_alpha, self.per_beta = per_alpha, per_beta
        self.backend, self.cuda_graphs, self.fused = backend, cuda_graphs, fused
        self.verbose = verbose
        self._picks_device = device == "auto"
        if _init_setup_model:
            self._setup_model()
            self.replay_buffer  # noqa: B018  (one that cannot fit is refused now)

    def _setup_model(self) -> None:
        self._prepare()
        self.policy = self._make_policy()
        if self._picks_device and self._why_not_dense(torch.device("cpu")) is None:
            self.device = torch.device("cpu")
        self.policy.to(self.device)
        optimizers.prepare(self.policy.optimizer)
        self._create_aliases()
        self._adam: Adam | None = None
        self._torch_network: TorchNetwork | None = None
        self._torch_learner: TorchLearner | None = None
        self._uses_dense()

    def _network_arguments(self) -> dict[str, Any]:
        return {"network_kwargs": {"dueling": self.dueling}}

    def _objective(self) -> Objective:
        return TDObjective(self.q_net, self.q_net_target, self.double_q, self.loss)

    def _why_not_dense(self, device: torch.device) -> str | None:
        if self.backend == "torch":
            return 'backend="torch"'
        if reason := why_not_dense(self.policy, self.batch_size):
            return reason
        if self._vec_normalize_env is not None:
            return "VecNormalize rescales each batch"
        if type(self).train is not PERDoubleDQN.train:
            return f"{type(self).__name__} has its own train()"
        return None if device.type == "cpu" else f"the device is {device}"

    def _uses_dense(self) -> bool:
        reason = self._why_not_dense(self.device)
        if reason and self.backend == "dense":
            raise ValueError(f'backend="dense", but {reason}')
        return reason is None

    def _why_not_fused(self) -> str | None:
        reason = self._why_not_dense(self.device)
        return reason and f"the network runs in torch, on {self.device}: {reason}"

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        """Train, as in SB3. It logs about 200 times, or every `log_interval` episodes."""
        is_small = work_of(self.policy, self.batch_size) < _WORK_FOR_THREADS
        try:
            with one_torch_thread() if is_small else contextlib.nullcontext():
                return super().learn(*args, **kwargs)
        finally:
            self._torch_learner = None

    def _build_learner(self) -> Learner:
        routine = self._routine()
        if self._uses_dense():
            return self._dense_learner(routine, self.batch_size)
        self._torch_learner = TorchLearner(self, routine, self._network_for(self.batch_size))
        return self._torch_learner

    def _routine(self) -> Routine:
        buffer = self.replay_buffer
        self._apply_settings_to(buffer)
        memory = self._episode_memory
        return Routine(
            buffer.replay,
            self._clock(),
            Stream.of(self.generators["agent"]),
            self._cadence(),
            self._counts,
            memory.array("rows", (self.n_envs, buffer.packing.width), np.uint32).view(np.float32),
            memory.array("actions", (self.n_envs,), np.int64),
            buffer.packing.n_numbers,
            self.n_actions,
            self.per_beta,
        )

    def _cadence(self) -> Cadence:
        count, by_steps = float(self.train_freq.frequency), self.train_freq.unit.value == "step"
        rounds, episodes = (count, math.inf) if by_steps else (math.inf, count)
        target_rounds = max(self.target_update_interval // self.n_envs, 1)
        return Cadence(self.learning_starts, rounds, episodes, self.gradient_steps, target_rounds)

    def _dense_learner(self, routine: Routine, batch_size: int) -> dense.DenseLearner:
        self._adam = Adam.of(self.policy, self._adam)
        settings = self.loss, bool(self.double_q), self.max_grad_norm
        trainer = dense.Trainer.of(self.q_net, self._adam, batch_size, *settings)  # type: ignore[arg-type]
        return dense.DenseLearner(routine, trainer, routine.observations[0].copy(), self.tau)

    def _network_for(self, batch_size: int) -> TorchNetwork:
        """Kept between calls of `learn`, since capturing graphs takes time."""
        sizes = batch_size, self.n_envs, self.max_grad_norm
        captures = (
            is_safe_to_capture(self.q_net) if self.cuda_graphs == "auto" else self.cuda_graphs
        )
        plan = Plan(self.policy, self._objective(), self.device, *sizes, captures)
        if self._torch_network is None or self._torch_network.plan != plan:
            self._torch_network = TorchNetwork(plan, self.generators["agent"])
        return self._torch_network

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """Take gradient steps on the replay buffer, as `learn` does."""
        learner = self._torch_learner
        if learner is not None and learner.network.plan.batch_size == batch_size:
            update = learner.update
        else:
            update = self._updater(checks.integer("batch_size", batch_size, 1))
        for _ in range(gradient_steps):
            if fault := update():
                self._fail(fault)

    def _updater(self, batch_size: int) -> Callable[[], int]:
        if not self.replay_buffer.n_transitions:
            raise ValueError("The replay buffer is empty")
        self._check_settings()
        if self._uses_dense():
            learner = self._dense_learner(self._routine(), batch_size)
            return lambda: dense.update(learner)
        return TorchLearner(self, self._routine(), self._network_for(batch_size)).update

    def _longest_chunk(self) -> float:
        rounds, unit = self.train_freq
        updates = self.gradient_steps / (rounds if unit is TrainFrequencyUnit.STEP else 1)
        work = work_of(self.policy, self.batch_size) * (self.n_envs if updates < 0 else updates)
        return max(_WORK_PER_CHUNK / max(work, 1), 1)

    def _is_between_rollouts(self) -> bool:
        return self._counts["rollout_rounds"].item() == 0

    def _encoder(self) -> Callable[[Any], Any]:
        if self._torch_learner is not None:
            return lambda observation: observation
        size = math.prod(self.observation_space.shape or ())
        return lambda observation: np.ascontiguousarray(observation, np.float32).reshape(size)

    def _action_masks(self) -> None:
        return None  # as in SB3's DQN

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, Any]:
        """The best action if `deterministic`; otherwise it explores as in training."""
        if deterministic:
            return self.policy.predict(observation, state, episode_start, True)
        generator, actions = self.generators["predict"], self._own_choice(observation)
        others = generator.integers(self.n_actions, size=actions.shape) + self.action_space.start  # type: ignore[attr-defined]
        explores = generator.random(actions.shape) < self.exploration_rate
        return np.where(explores, others, actions)[()], state

    def _own_choice(self, observation: Any) -> np.ndarray:
        """What the network chooses in training, epsilon aside."""
        return self.policy.predict(observation, deterministic=True)[0]

    def dump_logs(self) -> None:
        if self._n_updates:
            self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
            self.logger.record("train/loss", self._counts["loss"].item())
        super().dump_logs()
