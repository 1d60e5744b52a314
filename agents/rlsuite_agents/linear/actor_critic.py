"""Actor-critic with eligibility traces (Sutton and Barto 2018, section 13.5)."""

from typing import Any, Literal, NamedTuple

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite import checks
from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.learner import BAD_OBSERVATION, DIVERGED, Learner
from rlsuite_agents.core.settings import Device
from rlsuite_agents.linear.agent import LinearAgent
from rlsuite_agents.linear.features import FeatureSpec
from rlsuite_agents.linear.policy import Linear, LinearPolicy
from rlsuite_agents.td.exploration import Explorer, Mask
from rlsuite_agents.td.history import History
from rlsuite_agents.td.policy import as_batch
from rlsuite_agents.td.traces import Traces
from rlsuite_agents.td.values import value_of


@kernel_methods
class ActorCritic(NamedTuple):
    actor: Linear  # a preference per action
    critic_weights: np.ndarray
    actor_traces: Traces
    critic_traces: Traces
    explorer: Explorer
    history: History
    gamma: float
    critic_rate: float
    gradients: np.ndarray  # by env: of its next action's log probability, by each preference

    def start(self, env: int, observation: Any, mask: Mask) -> int:
        slot = self.history.slot(env, 0)
        if not self.actor.remember(slot, observation, mask):
            return BAD_OBSERVATION
        return self.act(env, slot, mask)

    def step(
        self,
        env: int,
        reward: float,
        observation: Any,
        mask: Mask,
        terminated: bool,
        truncated: bool,
    ) -> int:
        critic, clock = self.critic(), self.explorer.clock
        slot, next_slot = self.history.slot(env, 0), self.history.advance(env, reward)
        next_value = 0.0
        if not terminated:
            if not self.actor.remember(next_slot, observation, mask):
                return BAD_OBSERVATION
            next_value = value_of(critic, next_slot, 0)
        target, rate = reward + self.gamma * next_value, self.critic_rate * clock.rate_factor()
        step = critic.visit(slot, 0) * (target - value_of(critic, slot, 0))
        if not self.critic_traces.learn(env, critic, slot, 0, target, next_value, rate, 1.0):
            return DIVERGED
        for action in range(self.gradients.shape[1]):
            self.actor_traces.mark(env, self.actor, slot, action, self.gradients[env, action], 0.0)
        self.actor_traces.apply(env, self.actor, clock.learning_rate() * step)
        clock.tick(terminated or truncated)
        if terminated or truncated:
            self.critic_traces.clear(env)
            self.actor_traces.clear(env)
            return 0
        return self.act(env, next_slot, mask)

    def act(self, env: int, slot: int, mask: Mask) -> int:
        """Draw an action. Its gradient joins the traces only once it has been played."""
        action = self.explorer.choose(self.actor.at(slot), mask)
        probabilities = self.explorer.scratch  # as the softmax has just left them
        for other in range(len(probabilities)):
            self.gradients[env, other] = (other == action) - probabilities[other]
        return action

    def critic(self) -> Linear:
        """The actor's features under the critic's weights."""
        return Linear(self.critic_weights, *self.actor[1:])


class LinearActorCritic(LinearAgent):
    """A softmax actor, moved by the TD error of a linear critic of state values."""

    exploration, temperature, exploration_decay, initial_q = "softmax", 1.0, None, 0.0
    critic_learning_rate: float
    critic_trace_decay: float

    def __init__(
        self,
        policy: str | type[LinearPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        critic_learning_rate: float = 0.2,
        trace_decay: float = 0.0,
        critic_trace_decay: float = 0.0,
        features: FeatureSpec = None,
        gamma: float = 0.99,
        learning_rate_decay: float | None = None,
        fused: bool | Literal["auto"] = "auto",
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: Device = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        """
        :param policy: "LinearPolicy", or a subclass of it.
        :param env: a Gymnasium env, its id, or one of SB3's VecEnvs.
        :param learning_rate: the actor's step size: a constant or a schedule. None is
            0.05 * sqrt(1 - trace_decay).
        :param critic_learning_rate: the critic's step size.
        :param trace_decay: the actor's lambda.
        :param critic_trace_decay: the critic's lambda.
        :param features: `Tiles`, `Bins`, `Fourier` or `OneHot`; one of their names; a dict with a
            "kind" and its arguments; or a function from an observation to a vector. The default is
            tiles on a `Box` and one-hot on a discrete space.
        :param gamma: the discount.
        :param learning_rate_decay: a factor on the step size after each episode.
        :param fused: "auto" compiles env and agent into one loop where that gives the same result.
        :param stats_window_size: the episodes that a logged mean is over.
        :param tensorboard_log: a folder for TensorBoard's logs.
        :param policy_kwargs: more arguments for the policy's class.
        :param verbose: 1 prints the logs, and which loop runs and why.
        :param seed: of all that is random. Without one, a seed is drawn and kept in `seed`.
        :param device: accepted for SB3's sake. This agent runs on the CPU.
        :param _init_setup_model: False leaves the policy unmade, for `load`.
        """
        self._construct(locals())

    def _setup_model(self) -> None:
        super()._setup_model()
        self.policy.add_array("critic", (len(self.weights), 1))

    def _usual_rate(self) -> float:
        # Traces add up, and one large error could then make the softmax certain for good.
        return 0.05 * max(1 - checks.number("trace_decay", self.trace_decay, 0, 1), 0.001) ** 0.5

    def state_values(self, observations: Any) -> np.ndarray:
        """The critic's value of each observation."""
        batch, _ = as_batch(observations, self.observation_space)
        return self.policy.outputs("critic", batch)[:, 0]

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.exploration != "softmax" or self.rule is not None or self.update is not None:
            raise ValueError(
                "An actor-critic is a softmax with its own rule, which cannot be replaced"
            )

    def _make_learner(self, values: Linear, explorer: Explorer, history: History) -> Learner:
        is_binary = self.policy.has_binary_features
        return ActorCritic(
            values,
            self.policy.array("critic"),
            self._traces("actor", "weights", self.trace_decay, replacing=False),
            self._traces("critic", "critic", self.critic_trace_decay, replacing=is_binary),
            explorer,
            history,
            self.gamma,
            self.critic_learning_rate,
            self.run_state.memory.array("gradients", (self.n_envs, self.n_actions), np.float64),
        )

    def _needs_own_actions(self) -> bool:
        return True
