"""Actor-critic with eligibility traces (Sutton and Barto 2018, section 13.5)."""

from typing import Any, Literal, NamedTuple

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite.jit import kernel_methods
from rlsuite_agents.core.learner import BAD_OBSERVATION, DIVERGED, Learner
from rlsuite_agents.linear.agent import LinearAgent
from rlsuite_agents.linear.policy import Linear, LinearPolicy
from rlsuite_agents.td.exploration import Explorer, Mask
from rlsuite_agents.td.history import History
from rlsuite_agents.td.policy import as_batch
from rlsuite_agents.td.traces import Traces
from rlsuite_agents.td.values import LARGEST_ERROR, value_of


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
        error = reward - value_of(critic, slot, 0)
        if not terminated:
            if not self.actor.remember(next_slot, observation, mask):
                return BAD_OBSERVATION
            error += self.gamma * value_of(critic, next_slot, 0)
        if not abs(error) < LARGEST_ERROR:
            return DIVERGED

        step = critic.visit(slot, 0) * error
        self.critic_traces.mark(env, critic, slot, 0, 1.0)
        self.critic_traces.apply(env, critic, self.critic_rate * clock.rate_factor() * step)
        self.actor_traces.apply(env, self.actor, clock.learning_rate() * step)
        clock.tick(terminated or truncated)
        if terminated or truncated:
            self.critic_traces.clear(env)
            self.actor_traces.clear(env)
            return 0
        return self.act(env, next_slot, mask)

    def act(self, env: int, slot: int, mask: Mask) -> int:
        """Draw an action, and add the gradient of its log probability to the actor's traces."""
        action = self.explorer.choose(self.actor.at(slot), mask)
        chances = self.explorer.scratch  # as the softmax has just left them
        for other in range(len(chances)):
            self.actor_traces.mark(env, self.actor, slot, other, (other == action) - chances[other])
        return action

    def critic(self) -> Linear:
        """The actor's features under the critic's weights."""
        return Linear(self.critic_weights, *self.actor[1:])


class LinearActorCritic(LinearAgent):
    """A softmax actor, moved by the TD error of a linear critic of state values.

    :param learning_rate: the actor's step size; `critic_learning_rate` is the critic's.
    :param trace_decay: the actor's lambda; `critic_trace_decay` is the critic's.
    """

    def __init__(
        self,
        policy: str | type[LinearPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule = 0.05,
        *,
        critic_learning_rate: float = 0.2,
        trace_decay: float = 0.0,
        critic_trace_decay: float = 0.0,
        features: Any = None,
        gamma: float = 0.99,
        learning_rate_decay: float | None = None,
        fused: bool | Literal["auto"] = "auto",
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: Any = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        self.critic_learning_rate = critic_learning_rate
        self.trace_decay = trace_decay
        self.critic_trace_decay = critic_trace_decay
        super().__init__(
            policy,
            env,
            learning_rate,
            features=features,
            gamma=gamma,
            exploration="softmax",
            learning_rate_decay=learning_rate_decay,
            fused=fused,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            _init_setup_model=_init_setup_model,
        )

    def _setup_model(self) -> None:
        super()._setup_model()
        self.policy.add_array("critic", (len(self.weights), 1))

    def state_values(self, observations: Any) -> np.ndarray:
        """The critic's value of each observation."""
        return self.policy.outputs("critic", as_batch(observations, self.observation_space)[0])[
            :, 0
        ]

    def _rule_learner(self) -> Learner:
        memory, critic = self._episode_memory, self.policy.array("critic")
        history = History.create(memory, self.n_envs, 1)

        def traces(name: str, weights: np.ndarray, decay: float, replacing: bool) -> Traces:
            shape = (self.n_envs, *weights.shape)
            return Traces.create(memory, name, shape, self.gamma * decay, replacing)

        return ActorCritic(
            self.policy.values(memory, len(history.actions)),
            critic,
            traces("actor", self.weights, self.trace_decay, False),
            traces("critic", critic, self.critic_trace_decay, self.policy.has_binary_features),
            self._explorer(),
            history,
            self.gamma,
            self.critic_learning_rate,
        )
