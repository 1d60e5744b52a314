"""The Python side of the tabular and linear agents: `predict`, and putting a learner together."""

import math
import operator
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.base_class import BaseAlgorithm

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.jit import is_kernel
from gym_rlsuite.stock import replaced_method
from gym_rlsuite.streams import Stream
from gym_rlsuite.twins import Twin, inspect_env
from rlsuite_agents.core.learner import BAD_ACTION, BAD_OBSERVATION, Learner
from rlsuite_agents.core.learning import LearningAgent
from rlsuite_agents.core.settings import inherited_setting_names
from rlsuite_agents.loops.evaluating import masks_in_evaluation
from rlsuite_agents.loops.state import Setup
from rlsuite_agents.loops.sub_envs import never_ends
from rlsuite_agents.loops.watch import EnvWatch
from rlsuite_agents.td.credit import Credit, Eligibility, NStep, OneStep
from rlsuite_agents.td.episodes import Episodes, spare_steps
from rlsuite_agents.td.exploration import STRATEGIES, Explorer, Strategy, fill_probabilities
from rlsuite_agents.td.history import History
from rlsuite_agents.td.learner import Rule, TDLearner
from rlsuite_agents.td.own_code import OwnCode, PredictExplorer
from rlsuite_agents.td.policy import ValuePolicy, as_batch
from rlsuite_agents.td.traces import Traces
from rlsuite_agents.td.ucb import RowTracker, UpperBound, fill_by_row
from rlsuite_agents.td.values import Values

_NEVER_CALLED = (
    *("train", "collect_rollouts", "_sample_action", "_store_transition", "_on_step"),
    *("_update_learning_rate", "_update_current_progress_remaining"),
)
_POLICY_METHODS = ("action_values", "batch_values")
_READ_CLASS = operator.attrgetter("predict", "update", "_update_info_buffer", "dump_logs")
_READ_RULE = operator.attrgetter("look_ahead", "follows")
_READ_POLICY = operator.attrgetter("action_values", "predict")


class ValueAgent(LearningAgent, BaseAlgorithm):
    """An agent that picks actions from their values.

    Its `rule` says what a next state is worth, and `_credit()` which earlier steps learn from it.
    """

    policy: ValuePolicy
    rule: Rule | None = None
    update: Callable[..., int | None] | None = None
    exploration: Literal["epsilon-greedy", "softmax", "ucb"]
    ucb_c: float
    temperature: float
    initial_q: float
    visit_scale: float
    n_steps: int = 1
    trace_decay: float = 0.0
    replacing_traces: bool

    _own_code: OwnCode
    _masks_are_of: EnvWatch | None = None

    _fixed_settings = ("policy_kwargs", "initial_q", "features")

    def _setup_model(self) -> None:
        self._prepare()
        self._own_code = OwnCode()
        arguments = self._policy_arguments() | self.policy_kwargs
        self.policy = self.policy_class(self.observation_space, self._columns(), **arguments)  # type: ignore[assignment]
        self._finish_setup()

    def _has_table(self) -> bool:
        return issubclass(self.policy_class, self.policy_aliases.get("TabularPolicy", ()))

    @property
    def _largest_learning_rate(self) -> float:
        return 1.0 if self._has_table() else math.inf

    def _columns(self) -> spaces.Discrete:
        """The actions that the policy keeps a value for."""
        return self.action_space

    def _policy_arguments(self) -> dict[str, Any]:
        return {"initial_q": self.initial_q}

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in ("n_steps", "trace_decay", "gamma"):
            if name in vars(self) and name not in inherited_setting_names(type(self)):
                raise ValueError(f"{type(self).__name__} has no setting {name!r}")
        if self.exploration == "ucb" and not self._has_table():
            raise ValueError('exploration="ucb" counts visits, so it needs "TabularPolicy"')
        if self.epsilon is not None and self.exploration != "epsilon-greedy":
            raise ValueError(f"epsilon has no effect on {self.exploration} exploration")
        if self.n_steps > 1 and self.trace_decay > 0:
            raise ValueError("n_steps and trace_decay both spread credit back: set only one")

    def _exploration_range(self) -> tuple[float, float, float]:
        if self.exploration == "epsilon-greedy":
            return super()._exploration_range()
        level = self.temperature if self.exploration == "softmax" else getattr(self, "ucb_c", 0.0)
        return level, 0.0 if self.exploration_decay else level, 0.0

    def _reset_env(self) -> None:
        super()._reset_env()
        if self._columns() is self.action_space:
            self.policy.learn_masks(self.env)  # type: ignore[arg-type]
        if self._waits_for_returns() and any(map(never_ends, inspect_env(self.env).sub_envs)):
            warnings.warn(
                f"{type(self).__name__} learns when an episode ends, and this env's never do, so "
                "it will learn nothing: give the env a time limit",
                stacklevel=2,
            )

    def _adapt(self, twin: Twin) -> Dynamics | str:
        return self.policy.observing(twin)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_masks_are_of": None}

    def _make_setup(self) -> Setup:
        policy, state = self.policy, self.run_state
        if self._masks_are_of is not state.env_watch:  # another env, which may allow everything
            vars(self)["_masks_are_of"] = state.env_watch
            policy.forget_masks(self.env)  # type: ignore[arg-type]
        self._refuse_unused_methods()
        policy.require_fitting(self.observation_space, self._columns())
        history = History.create(state.memory, self.n_envs, self.n_steps)
        asks = replaced_method(self, ["predict"]) or replaced_method(policy, _POLICY_METHODS)
        self._own_code.forget()
        self._compile_own_code(is_wanted=not asks)
        explorer: Any = self._explorer()
        strategy = explorer.strategy
        encode = policy.encoder()
        if asks:
            explorer = PredictExplorer(explorer, self.predict, encode, int(self.action_space.start))
            encode = explorer.encode
        learner = self._make_learner(self._values(history), explorer, history)
        reason = f"{asks} chooses the actions" if asks else self._why_python()
        own_code = self._own_code.compiled
        if self.exploration == "ucb":
            learner = RowTracker(learner, strategy.row)
        records = replaced_method(self, ["_update_info_buffer"])
        return self._setup_with(
            learner=learner,
            is_compiled=reason is None,
            encode=encode,
            replace_action=self._action_replacer(history),
            uses_masks=True,
            why_not_fused=reason or self._why_not_fused() or (records and f"{records} is replaced"),
            has_changed=self._watch(),
            grounds=self._grounds,
            record_infos=records and self._update_info_buffer,
            settle=own_code and own_code.settle,
            most_steps=self._most_steps(),
            longest_chunk=self._longest_chunk(),
        )

    def _compile_own_code(self, is_wanted: bool) -> None:
        """A linear agent compiles its feature function here, before its policy is read."""

    def _error_for(self, fault: int) -> Exception:
        own = self._own_code.compiled if fault in (BAD_ACTION, BAD_OBSERVATION) else None
        return (own and own.error()) or super()._error_for(fault)

    def _refuse_unused_methods(self) -> None:
        unused = replaced_method(self, _NEVER_CALLED)
        if unused := unused or replaced_method(self.policy, ["predict", "_predict", "forward"]):
            raise ValueError(
                f"{unused} would never run, as only SB3's deep agents train through it. Here, "
                "override the agent's predict() to choose the actions, define update() for a "
                "tabular rule, or use a callback"
            )

    def _why_python(self) -> str | None:
        """Why the learner cannot be compiled, if it cannot."""
        if self.update is not None:
            return self._own_code.why_not
        rule = type(self.rule)
        methods = [getattr(rule, name, None) for name in ("look_ahead", "follows")]
        if self.rule is None or (isinstance(self.rule, tuple) and all(map(is_kernel, methods))):
            return None
        return f"the rule {rule.__name__} is plain Python"

    def _why_not_fused(self) -> str | None:
        """Why a compiled learner must take the stepped loop, if it must."""
        return self._own_code.why_not

    def _waits_for_returns(self) -> bool:
        """Whether it keeps each episode, and learns only when that ends."""
        return False

    def _episodes(self, values: Values | None) -> Episodes:
        return Episodes.create(self.run_state.memory, values, self.n_envs, int(self._most_steps()))

    def _most_steps(self) -> float:
        """See `Setup.most_steps`."""
        return self._room(spare_steps(self.policy)) if self._waits_for_returns() else math.inf

    def _longest_chunk(self) -> float:
        """See `Setup.longest_chunk`."""
        return math.inf

    def _watch(self) -> Callable[[float], bool]:
        """For what `__setattr__` cannot see: patched classes, and tensors that have moved."""
        cls, policy, rule = type(self), self.policy, Rule if self.rule is None else type(self.rule)
        schedules, tensors = self._schedules, policy.tensors()
        address, own_code = torch.Tensor.data_ptr, self._own_code.compiled

        def has_changed(steps_ahead: float) -> bool:
            if schedules.readers:
                schedules.read_ahead(steps_ahead)
            return (
                _READ_CLASS(cls) != of_class
                or cls.rule is not class_rule
                or _READ_POLICY(policy) != of_policy
                or _READ_RULE(rule) != of_rule
                or [*map(address, tensors)] != addresses
                or (own_code is not None and own_code.has_changed())
            )

        of_class, of_policy, of_rule = _READ_CLASS(cls), _READ_POLICY(policy), _READ_RULE(rule)
        class_rule, addresses = cls.rule, [*map(address, tensors)]
        return has_changed

    def _grounds(self) -> Any:
        observation = self.run_state.observation
        return self.policy.fingerprint(observation), self._schedules.aims(), self.exploration

    def _explorer(self) -> Explorer:
        stream, scratch = Stream.of(self.generators["agent"]), np.zeros(self.n_actions)
        return Explorer(self._strategy(), self._schedules.clock, stream, scratch)

    def _strategy(self) -> Strategy:
        if self.exploration != "ucb":
            return STRATEGIES[self.exploration]
        visits = self.policy.array("visits")
        return UpperBound(visits, np.zeros(1, np.int64), np.zeros(self.n_actions))

    def _room(self, most: int) -> int:
        """The steps to make room for in a learner's arrays. A short run needs few."""
        return min(max(self._total_timesteps - self.num_timesteps, 0) + 64, most) + self.n_envs

    def _values(self, history: History) -> Values:
        values: Any = self.policy.values(self.run_state.memory, len(history.actions))
        by_visits = self._counts_visits() and self._has_table()
        return values._replace(visit_scale=self.visit_scale) if by_visits else values

    def _action_replacer(self, history: History) -> Callable[[int, int], None]:
        def refuse(env: int, action: int) -> None:
            raise ValueError(
                f"{type(self).__name__} learns only from its own actions: they cannot be edited"
            )

        return refuse if self._needs_own_actions() else history.replace_action

    def _needs_own_actions(self) -> bool:
        """Whether the update relies on the probability with which each action was drawn."""
        return False

    def _make_learner(self, values: Any, explorer: Explorer, history: History) -> Learner:
        if self.update is not None:
            raise ValueError(f"{type(self).__name__}.update would never run: it needs a table")
        if self.rule is None:
            raise NotImplementedError(
                f"{type(self).__name__} has no rule: define update(self, step)"
            )
        return TDLearner(self.rule, self._credit(), values, explorer, history, self.gamma)

    def _credit(self) -> Credit:
        memory = self.run_state.memory
        if self.trace_decay > 0:
            memory.pop("waiting", None)
            replacing = self.replacing_traces and self.policy.has_binary_features
            return Eligibility(self._traces("trace", "weights", self.trace_decay, replacing))
        Traces.forget(memory, "trace")
        if self.n_steps > 1 or "waiting" in memory:  # those that wait still need their update
            return NStep(self.n_steps, memory.array("waiting", (self.n_envs,), np.int64))
        return OneStep()

    def _traces(self, name: str, weights: str, trace_decay: float, replacing: bool) -> Traces:
        """With the corrections of `trace_guard` if there are many envs or step sizes by visits.

        An actor's traces are always the textbook's, since it has no target to overshoot.
        """
        shape = (self.n_envs, *self.policy.array(weights).shape)
        is_guarded = (
            (self.n_envs > 1 or self._counts_visits()) and name != "actor" and trace_decay > 0
        )
        options = self.gamma * trace_decay, replacing, is_guarded
        return Traces.create(self.run_state.memory, name, shape, *options)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """The first best action if `deterministic`; otherwise it explores as in training."""
        if action_masks is None:
            action_masks = self._evaluation_masks(observation)
        if deterministic:
            return self.policy.predict(observation, state, action_masks=action_masks)
        probabilities, is_batch = self._probabilities(observation, action_masks)
        cumulative = probabilities.cumsum(axis=1)
        draws = self.generators["predict"].random((len(cumulative), 1)) * cumulative[:, -1:]
        actions = (cumulative > draws).argmax(axis=1) + self.action_space.start
        return actions if is_batch else actions[0], state

    def _evaluation_masks(self, observation: Any) -> np.ndarray | None:
        """A table knows a finite model's masks, and those of the states that it has been in."""
        may_not_know = self.run_state.infos or not self._has_table()
        return masks_in_evaluation(observation, self.n_actions) if may_not_know else None

    def action_probabilities(
        self, observations: Any, deterministic: bool = False, action_masks: ArrayLike | None = None
    ) -> np.ndarray:
        """How likely `predict` is to give each action, a row per observation."""
        if deterministic:
            return self.policy.greedy_probabilities(observations, action_masks)
        return self._probabilities(observations, action_masks)[0]

    def action_values(self, observations: Any) -> np.ndarray:
        """A value for each action, of one observation or, a row each, of many."""
        q, is_batch = self.policy.batch_values(observations)
        return q if is_batch else q[0]

    def state_values(self, observations: Any) -> np.ndarray:
        """The value of each observation's best action."""
        return self.policy.batch_values(observations)[0].max(axis=1)

    def _probabilities(self, observations: Any, masks: ArrayLike | None) -> tuple[np.ndarray, bool]:
        """Of each action while exploring, and whether there were many observations."""
        q, is_batch = self.policy.batch_values(observations, masks)
        q, strategy = np.ascontiguousarray(q, float), self._strategy()
        probabilities = np.empty_like(q)
        if isinstance(strategy, UpperBound):
            rows = self.policy.index.rows(as_batch(observations, self.observation_space)[0])  # type: ignore[union-attr,operator]
            fill_by_row(strategy, rows, q, self.exploration_rate, probabilities)
        else:
            fill_probabilities(strategy, q, self.exploration_rate, probabilities)
        return probabilities, is_batch

    def dump_logs(self) -> None:
        if not self._counts_visits():
            rate = float(self._schedules.clock.learning_rate())
            self.logger.record("train/learning_rate", rate)
        super().dump_logs()

    def _counts_visits(self) -> bool:
        return self.learning_rate is None and self.lr_schedule is self._default_lr_schedule
