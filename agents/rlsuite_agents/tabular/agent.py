"""The base of the tabular learners, and of a user's own rule."""

import functools
from typing import Any, ClassVar, Literal

import numpy as np
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from gym_rlsuite.rows import by_labels
from rlsuite_agents.core.learner import DIVERGED, Learner
from rlsuite_agents.core.settings import FINAL_EPS, Device, inherited_setting_names
from rlsuite_agents.tabular.compiling import CompiledUpdate
from rlsuite_agents.tabular.own_rule import AroundUpdate, PythonRule
from rlsuite_agents.tabular.policy import Table, TabularPolicy, listed_observations
from rlsuite_agents.td.agent import ValueAgent
from rlsuite_agents.td.exploration import Explorer
from rlsuite_agents.td.history import History


class TabularAgent(ValueAgent):
    """For a rule of your own, subclass this and define `update(self, step: Transition)`."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"TabularPolicy": TabularPolicy}
    policy: TabularPolicy

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        gamma: float = 0.99,
        visit_scale: float = 50.0,
        learning_rate_decay: float | None = None,
        exploration: Literal["epsilon-greedy", "softmax", "ucb"] = "epsilon-greedy",
        epsilon: float | None = None,
        exploration_initial_eps: float = 0.3,
        exploration_final_eps: float = FINAL_EPS,
        exploration_fraction: float = 1.0,
        exploration_decay: float | None = None,
        temperature: float = 1.0,
        ucb_c: float = 2.0,
        initial_q: float = 0.0,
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
        :param policy: "TabularPolicy", or a subclass of it.
        :param env: a Gymnasium env, its id, or one of SB3's VecEnvs.
        :param learning_rate: a constant, a schedule, or None for a step size that falls with
            visits.
        :param gamma: the discount.
        :param visit_scale: c in the step size c / (c - 1 + visits). 1 gives the sample average.
        :param learning_rate_decay: a factor on the step size after each episode.
        :param exploration: how values become actions.
        :param epsilon: a constant epsilon, in place of its start and its end.
        :param exploration_initial_eps: epsilon at the start.
        :param exploration_final_eps: epsilon at the end. The default is never above the start.
        :param exploration_fraction: the share of the run over which epsilon moves.
        :param exploration_decay: instead, a factor on epsilon or the temperature after each
            episode.
        :param temperature: softmax plays each action in proportion to exp(Q / temperature).
        :param ucb_c: UCB plays the action with most Q + ucb_c * sqrt(ln t / visits).
        :param initial_q: every value before learning. A high one makes the agent explore.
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

    @property
    def q_table(self) -> np.ndarray:
        """(states, actions). Writing to it changes the model."""
        return self.policy.q_table

    @q_table.setter
    def q_table(self, table: np.ndarray) -> None:
        self.policy.q_table[:] = by_labels(table)

    @property
    def visits(self) -> np.ndarray:
        """(states, actions): how often each value has been updated from real experience."""
        return self.policy.array("visits")

    def greedy_actions(self, rows: np.ndarray) -> np.ndarray:
        return self.policy.greedy_actions(rows)

    def _setup_model(self) -> None:
        self.policy_kwargs = listed_observations(self) | dict(self.policy_kwargs or {})
        super()._setup_model()

    def _make_learner(self, values: Table, explorer: Explorer, history: History) -> Learner:
        if self.update is None:
            return super()._make_learner(values, explorer, history)
        if self.n_steps > 1 or self.trace_decay > 0:
            raise ValueError(
                "update() replaces the whole rule, so n_steps and trace_decay are unused"
            )
        around = AroundUpdate(values, explorer, history, np.zeros(self.n_actions))
        make = functools.partial(CompiledUpdate, self, around, _settings())
        name = f"{type(self).__name__}.update"
        compiled = self._own_code.compile(name, make if isinstance(explorer, Explorer) else None)
        return PythonRule(self.update, around) if compiled is None else compiled.learner

    def _error_for(self, fault: int) -> Exception:
        error = super()._error_for(fault)
        if fault != DIVERGED or self.update is None:
            return error
        return type(error)(
            f"{error}. Or update() has used the minus infinity that next_q holds for masked actions"
        )

    def _restore(self, state: dict[str, Any], force_reset: bool) -> None:
        super()._restore(state, force_reset)
        memory = self.run_state.memory
        if (
            self.update is not None
            and memory
            and "needs_start" not in state["episodes_in_progress"]
        ):
            for name in ("rows", "past_actions"):  # format 1 kept these by env, not by slot
                memory[name] = memory[name][: self.n_envs].repeat(len(memory[name]) // self.n_envs)


class TabularTD(TabularAgent):
    """A table with one-step returns, n-step returns or eligibility traces."""

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        *,
        gamma: float = 0.99,
        n_steps: int = 1,
        trace_decay: float = 0.0,
        replacing_traces: bool = True,
        visit_scale: float = 50.0,
        learning_rate_decay: float | None = None,
        exploration: Literal["epsilon-greedy", "softmax", "ucb"] = "epsilon-greedy",
        epsilon: float | None = None,
        exploration_initial_eps: float = 0.3,
        exploration_final_eps: float = FINAL_EPS,
        exploration_fraction: float = 1.0,
        exploration_decay: float | None = None,
        temperature: float = 1.0,
        ucb_c: float = 2.0,
        initial_q: float = 0.0,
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
        :param policy: "TabularPolicy", or a subclass of it.
        :param env: a Gymnasium env, its id, or one of SB3's VecEnvs.
        :param learning_rate: a constant, a schedule, or None for a step size that falls with
            visits.
        :param gamma: the discount.
        :param n_steps: the rewards summed before bootstrapping.
        :param trace_decay: lambda of the eligibility traces. 0 means none.
        :param replacing_traces: cap each trace at 1, where features are 0 or 1.
        :param visit_scale: c in the step size c / (c - 1 + visits). 1 gives the sample average.
        :param learning_rate_decay: a factor on the step size after each episode.
        :param exploration: how values become actions.
        :param epsilon: a constant epsilon, in place of its start and its end.
        :param exploration_initial_eps: epsilon at the start.
        :param exploration_final_eps: epsilon at the end. The default is never above the start.
        :param exploration_fraction: the share of the run over which epsilon moves.
        :param exploration_decay: instead, a factor on epsilon or the temperature after each
            episode.
        :param temperature: softmax plays each action in proportion to exp(Q / temperature).
        :param ucb_c: UCB plays the action with most Q + ucb_c * sqrt(ln t / visits).
        :param initial_q: every value before learning. A high one makes the agent explore.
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


@functools.cache
def _settings() -> set[str]:
    """The names that are ours, in a user's subclass."""
    return {*inherited_setting_names(TabularAgent), *dir(TabularAgent), "n_envs"}
