"""The agents' Python side: arguments, `predict`, and putting the learner together."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite.streams import Stream
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.core.learning import LearningAgent
from rlsuite_agents.td.credit import Credit, Eligibility, NStep, OneStep
from rlsuite_agents.td.exploration import STRATEGIES, Explorer, fill_chances
from rlsuite_agents.td.history import History
from rlsuite_agents.td.learner import Rule, TDLearner
from rlsuite_agents.td.policy import ValuePolicy
from rlsuite_agents.td.traces import Traces
from rlsuite_agents.td.values import Values


class ValueAgent(LearningAgent):
    """An agent that picks actions from their values. Arguments that SB3 has mean the same here.

    :param exploration: "epsilon-greedy" or "softmax".
    :param exploration_decay: a factor per episode on epsilon, down to `exploration_final_eps`, or
        on the temperature. It takes the place of `exploration_fraction`.
    :param learning_rate_decay: a factor per episode on the step size.
    :param initial_q: every action's value before learning. A high one makes the agent explore.
    :param fused: "auto" compiles env and agent into one loop where that gives the same result.
    :param device: accepted for SB3's sake. These agents run on the CPU.
    """

    policy: ValuePolicy

    def __init__(
        self,
        policy: str | type[ValuePolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        gamma: float = 0.99,
        exploration: Literal["epsilon-greedy", "softmax"] = "epsilon-greedy",
        exploration_initial_eps: float = 0.3,
        exploration_final_eps: float = 0.1,
        exploration_fraction: float = 1.0,
        exploration_decay: float | None = None,
        temperature: float = 1.0,
        learning_rate_decay: float | None = None,
        initial_q: float = 0.0,
        fused: bool | Literal["auto"] = "auto",
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: Any = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        super().__init__(
            policy,
            env,
            learning_rate,  # type: ignore[arg-type]
            policy_kwargs=policy_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            device="cpu",
            support_multi_env=True,
            seed=seed,
        )
        self.gamma = gamma
        self.exploration = exploration
        self.exploration_initial_eps = exploration_initial_eps
        self.exploration_final_eps = exploration_final_eps
        self.exploration_fraction = exploration_fraction
        self.exploration_decay = exploration_decay
        self.temperature = temperature
        self.learning_rate_decay = learning_rate_decay
        self.initial_q = initial_q
        self.fused = fused
        self.verbose = verbose
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        self._prepare()
        arguments = self._policy_arguments() | self.policy_kwargs
        self.policy = self.policy_class(self.observation_space, self.action_space, **arguments)  # type: ignore[assignment]

    def _policy_arguments(self) -> dict[str, Any]:
        return {"initial_q": self.initial_q}

    def _exploration_range(self) -> tuple[float, float, float]:
        if self.exploration == "softmax":
            return self.temperature, 0.0 if self.exploration_decay else self.temperature, 0.0
        return super()._exploration_range()

    def _encoder(self) -> Callable[[Any], Any]:
        return self.policy.encoder()

    def _build_learner(self) -> Learner:
        return self._rule_learner()

    def _rule_learner(self) -> Learner:
        raise NotImplementedError(f"{type(self).__name__} has no rule: define update(self, step)")

    def _explorer(self) -> Explorer:
        stream, scratch = Stream.of(self.generators["agent"]), np.zeros(self.n_actions)
        return Explorer(STRATEGIES[self.exploration], self._clock(), stream, scratch)

    def _values(self, history: History) -> Values:
        return self.policy.values(self._episode_memory, len(history.actions))

    def _td_learner(self, rule: Rule, credit: Credit, steps: int = 1) -> Learner:
        history = History.create(self._episode_memory, self.n_envs, steps)
        return TDLearner(rule, credit, self._values(history), self._explorer(), history, self.gamma)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The first best action if `deterministic`; otherwise it explores as in training."""
        if deterministic:
            return self.policy.predict(observation, state, action_masks=action_masks)
        q, is_batch = self.policy.batch_values(observation, action_masks)
        cumulative = self._chances(q).cumsum(axis=1)
        draws = self.generators["predict"].random((len(q), 1)) * cumulative[:, -1:]
        actions = (cumulative > draws).argmax(axis=1) + self.policy.action_space.start
        return actions if is_batch else actions[0], state

    def action_probabilities(
        self, observations: Any, deterministic: bool = False, action_masks: Any = None
    ) -> np.ndarray:
        """How likely `predict` is to give each action, a row per observation."""
        q, _ = self.policy.batch_values(observations, action_masks)
        return np.eye(self.n_actions)[q.argmax(axis=1)] if deterministic else self._chances(q)

    def _chances(self, q: np.ndarray) -> np.ndarray:
        chances = np.empty_like(q)
        fill_chances(STRATEGIES[self.exploration], q, float(self.exploration_rate), chances)
        return chances


class TDAgent(ValueAgent):
    """A `rule`, with one-step returns, n-step returns or eligibility traces.

    :param n_steps: rewards summed before bootstrapping.
    :param trace_decay: lambda. 0 means no traces.
    :param replacing_traces: cap each trace at 1, where features are 0 or 1.
    """

    rule: ClassVar[Rule]

    def __init__(
        self,
        *args: Any,
        n_steps: int = 1,
        trace_decay: float = 0.0,
        replacing_traces: bool = True,
        **kwargs: Any,
    ) -> None:
        self.n_steps = n_steps
        self.trace_decay = trace_decay
        self.replacing_traces = replacing_traces
        super().__init__(*args, **kwargs)

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.n_steps > 1 and self.trace_decay > 0:
            raise ValueError("n_steps and trace_decay both spread credit back: set only one")

    def _rule_learner(self) -> Learner:
        return self._td_learner(self.rule, self._credit(), self.n_steps)

    def _credit(self) -> Credit:
        memory = self._episode_memory
        if self.trace_decay > 0:
            shape = (self.n_envs, *self.policy.array("weights").shape)
            replacing = self.replacing_traces and self.policy.has_binary_features
            fade = self.gamma * self.trace_decay
            return Eligibility(Traces.create(memory, "trace", shape, fade, replacing))
        if self.n_steps > 1:
            return NStep(self.n_steps, memory.array("waiting", (self.n_envs,), np.int64))
        return OneStep()
