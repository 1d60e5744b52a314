"""The base of the prediction agents: the given policies, the values, and their exact error."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from gym_rlsuite import exact
from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.rows import RowIndex
from gym_rlsuite.twins import Twin, inspect_env
from rlsuite_agents.core.learner import Learner
from rlsuite_agents.linear.tabular_or_linear import TabularOrLinear
from rlsuite_agents.loops.state import Setup
from rlsuite_agents.prediction.learner import (
    Errors,
    FirstRow,
    GivenPolicy,
    OnlyAction,
    Paired,
    Prediction,
    StateValueRule,
)
from rlsuite_agents.prediction.policies import idle_mdp, is_table, probabilities_at
from rlsuite_agents.tabular.policy import Index, observing_rows, rows_of
from rlsuite_agents.td.credit import Credit
from rlsuite_agents.td.episodes import spare_steps
from rlsuite_agents.td.exploration import Explorer
from rlsuite_agents.td.history import History
from rlsuite_agents.td.learner import TDLearner
from rlsuite_agents.td.policy import as_batch
from rlsuite_agents.td.values import Values

_POLICIES = ("target_policy", "behaviour_policy")
_ONE_COLUMN: spaces.Discrete = spaces.Discrete(1)


class PredictionAgent(TabularOrLinear):
    """Learns the state values of `target_policy`, which `predict` plays.

    Where observations are finite, each policy is kept as (rows, actions) probabilities.
    """

    rule = StateValueRule()
    exploration, epsilon, exploration_decay = "epsilon-greedy", None, None
    exploration_initial_eps = exploration_final_eps = exploration_fraction = 0.0
    target_policy: Any
    behaviour_policy: Any
    initial_value: float
    track_error: bool
    _index: Index | None = None
    _truth: tuple[Any, np.ndarray, np.ndarray] | None = None

    _fixed_settings = ("policy_kwargs", "initial_value", "features")

    def _prediction_credit(self, values: Values) -> Credit:
        raise NotImplementedError

    @property
    def initial_q(self) -> float:  # type: ignore[override]
        return self.initial_value

    @property
    def weights(self) -> np.ndarray:
        """A weight for each feature, or row. Writing into it changes the model."""
        return self.policy.array("weights")[:, 0]

    @property
    def values(self) -> np.ndarray:
        """By row. With a table, writing into it changes the model."""
        if self._has_table():
            return self.weights
        if self._index is None:
            raise AttributeError("Continuous observations have no rows: use state_values()")
        return self.state_values(self._index.observations(np.arange(self._index.n_rows)))

    @property
    def errors(self) -> np.ndarray:
        """With `track_error`, the `value_error()` after each episode of this run."""
        if "n_errors" not in self._memory:
            raise AttributeError("errors are kept only in training with track_error=True")
        return self._memory["errors"][: self._memory["n_errors"].item()].copy()

    def value_error(self) -> float:
        """The root-mean-square error against `exact.state_values`, over the states to act in."""
        observations, true_values = self._true_values()
        return math.sqrt(np.mean((self.state_values(observations) - true_values) ** 2))

    def _true_values(self) -> tuple[np.ndarray, np.ndarray]:
        """The observations of those states, and their exact values."""
        if self.env is None:
            raise ValueError("This model has no env: pass env= to load(), or call set_env()")
        mdp, table = exact.model_of(self.env, time_limit=False).mdp, self.target_policy
        key = mdp, self.gamma, table.tobytes() if isinstance(table, np.ndarray) else table
        if self._truth is None or self._truth[0] != key:
            values = exact.state_values(self.env, self, self.gamma, deterministic=False)
            states = mdp.decision_states
            vars(self)["_truth"] = key, mdp.numbers[states], values[mdp.rows[states]]
        return self._truth[1:]  # type: ignore[index]

    # The given policies.

    def _setup_model(self) -> None:
        super()._setup_model()
        if self._has_table():
            self._index = self.policy.index
        elif not isinstance(self.observation_space, spaces.Box):
            self._index = RowIndex(self.observation_space)
        for name in _POLICIES:
            self._on_new_setting(name)

    def _on_new_setting(self, name: str) -> None:
        super()._on_new_setting(name)
        if name in _POLICIES and (policy := getattr(self, name)) is not None:
            try:
                vars(self)[name] = self._as_table(policy, name == "behaviour_policy")
            except ValueError as error:
                raise ValueError(f"{name} is no policy for this env. {error}") from error

    def _as_table(self, policy: Any, explores: bool) -> Any:
        index, space = self._index, self.observation_space
        if index is None:
            if not (callable(policy) or hasattr(policy, "predict")):
                raise ValueError("With continuous observations, give a function or a model")
            return policy
        if is_table(policy, shape := (index.n_rows, self.n_actions)):
            return np.array(policy, order="C")
        twins = [each.twin for each in inspect_env(self.env).sub_envs] if self.env else []
        mdp = twins[0].mdp if twins and not inspect_env(self.env).unknown else None
        if mdp is None and self.env and callable(policy) and exact.has_model(self.env):
            own = exact.model_of(self.env).mdp  # which knows the form that a function expects
            has_own_form = own.given_observations is not None or own.observations.dtype == object
            mdp = own if has_own_form else None
        mdp = mdp or idle_mdp(index.observations(np.arange(shape[0])), space, self.action_space)
        table = np.full(shape, 1 / self.n_actions)  # in rows that are no state
        table[rows_of(mdp, index)] = probabilities_at(policy, mdp, explores)
        return table

    def _ask(self, name: str, batch: np.ndarray) -> np.ndarray:
        """A given policy's probabilities for a batch of flat observations."""
        policy, space = getattr(self, name), self.observation_space
        if self._index is not None:
            return policy[self._index.rows(batch)]
        mdp = idle_mdp(batch.reshape(-1, *space.shape or ()), space, self.action_space)
        return probabilities_at(policy, mdp, name == "behaviour_policy")

    def _probabilities(self, observations: Any, masks: ArrayLike | None) -> tuple[np.ndarray, bool]:
        batch, is_batch = as_batch(observations, self.observation_space)
        if self.target_policy is not None:
            return self._ask("target_policy", batch), is_batch
        allowed = np.ones((len(batch), self.n_actions))
        if masks is not None:
            allowed *= np.asarray(masks, bool).reshape(-1, self.n_actions)
        return allowed / allowed.sum(axis=1, keepdims=True), is_batch

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """An action of the target policy: its likeliest if `deterministic`."""
        if not deterministic:
            return super().predict(observation, state, episode_start, False, action_masks)
        if action_masks is None:
            action_masks = self._evaluation_masks(observation)
        probabilities, is_batch = self._probabilities(observation, action_masks)
        actions = probabilities.argmax(axis=1) + self.action_space.start
        return actions if is_batch else actions[0], state

    def action_probabilities(
        self, observations: Any, deterministic: bool = False, action_masks: ArrayLike | None = None
    ) -> np.ndarray:
        """The target policy's. It has no greedy form, so `exact` scores what the model values."""
        return self._probabilities(observations, action_masks)[0]

    @property
    def action_values(self) -> Any:
        raise AttributeError(f"{type(self).__name__} learns no action values: use state_values()")

    # The learner.

    def _columns(self) -> spaces.Discrete:
        return _ONE_COLUMN

    def _needs_own_actions(self) -> bool:
        return True

    def _has_rows(self) -> bool:
        return self.target_policy is not None or self.behaviour_policy is not None

    def _why_not_fused(self) -> str | None:
        if self._has_rows() and self._index is None:
            return "the given policy is asked in Python about each continuous observation"
        return super()._why_not_fused()

    def _adapt(self, twin: Twin) -> Dynamics | str:
        dynamics, index = super()._adapt(twin), self._index if self._has_rows() else None
        rows = (
            dynamics if self._has_table() else observing_rows(twin, index) if index else FirstRow()
        )
        reasons = [each for each in (dynamics, rows) if isinstance(each, str)]
        return reasons[0] if reasons else Paired(dynamics, rows)  # type: ignore[arg-type]

    def _make_setup(self) -> Setup:
        setup = super()._make_setup()
        encode, row = setup.encode, self._row_finder(setup.learner)  # type: ignore[arg-type]
        return setup._replace(encode=lambda observation: (encode(observation), row(observation)))

    def _row_finder(self, learner: Prediction) -> Callable[[Any], int]:
        if not self._has_rows():
            return lambda _: 0
        if self._index is not None:
            return self._index.row

        def fill_first_row(observation: Any) -> int:
            for name, given in zip(_POLICIES, (learner.target, learner.behaviour), strict=True):
                if getattr(self, name) is not None:
                    given.table[:] = self._ask(name, np.asarray(observation)[None])
            return 0

        return fill_first_row

    def _given(self, name: str) -> GivenPolicy:
        policy, table = getattr(self, name), np.ones((1, self.n_actions))
        if policy is not None and self._index is not None:
            table = policy
            if not is_table(table, (self._index.n_rows, self.n_actions)):
                raise ValueError(f"Each row of {name} must hold probabilities that sum to 1")
        return GivenPolicy(table, policy is None, np.empty(self.n_actions))

    def _make_learner(self, values: Any, explorer: Explorer, history: History) -> Learner:
        if not isinstance(explorer, Explorer):
            raise ValueError("predict() would never choose the actions: give behaviour_policy=")
        is_off_policy = self.behaviour_policy is not None
        ratios = self.run_state.memory.slots("past_ratios", history.rewards.shape, np.float64)
        if is_off_policy:
            history = history._replace(ratios=ratios, caps_ratios=self._counts_visits())
        credit, clock = self._prediction_credit(values), OnlyAction(explorer.clock)
        learner = TDLearner(self.rule, credit, values, clock, history, self.gamma)  # type: ignore[arg-type]
        target = self._given("target_policy")
        behaviour = self._given("behaviour_policy") if is_off_policy else target
        parts = is_off_policy, ratios, explorer.stream, self._errors(values)
        return Prediction(learner, target, behaviour, *parts)

    def _errors(self, values: Values) -> Errors:
        if not self.track_error:
            none = np.zeros(0, np.int64) if self._has_table() else np.zeros((0, 0))
            return Errors(none, np.zeros(0), np.zeros(0), np.zeros(1, np.int64))
        observations, true_values = self._true_values()
        inputs = np.array(list(map(self.policy.encoder(), observations)))
        count = self._memory.array("n_errors", (1,), np.int64)
        room = count.item() + int(self._most_steps()) + self.n_envs
        recorded = self._memory.growing("errors", (room,), np.float64)
        return Errors(inputs, true_values, recorded, count)

    def _begin_run(self, steps: int, is_new_run: bool) -> None:
        super()._begin_run(steps, is_new_run)
        if is_new_run:
            self._memory.pop("n_errors", None)

    def _most_steps(self) -> float:
        return self._room(spare_steps(self.policy)) if self.track_error else super()._most_steps()

    def dump_logs(self) -> None:
        with contextlib.suppress(ValueError):  # there is no exact answer
            self.logger.record("train/value_error", self.value_error())
        super().dump_logs()

    def _log_exploration(self) -> None:
        pass
