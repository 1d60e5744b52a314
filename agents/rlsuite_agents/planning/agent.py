"""The base of the planners: `learn()` as a loop of sweeps, and a plan as a Q-table."""

import math
import zlib
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback

from gym_rlsuite import checks
from gym_rlsuite.exact import FiniteMDP, model_of
from gym_rlsuite.exact.bellman import START, table_of
from gym_rlsuite.exact.envs import untimed_model
from gym_rlsuite.exact.hidden import observing_optimum, optimum_by_row
from gym_rlsuite.exact.optimum import warn_if_limit_matters
from gym_rlsuite.exact.planner import Planner
from rlsuite_agents.core.agent import Agent
from rlsuite_agents.core.settings import Device
from rlsuite_agents.loops import pacing
from rlsuite_agents.tabular.policy import TabularPolicy, listed_observations
from rlsuite_agents.td.policy import as_batch


class PlanningAgent(Agent, BaseAlgorithm):
    """A timestep is one sweep over the env's exact model. The time limit plays no part.

    A subclass keeps its progress in one array, the *plan*, which is all that resuming needs.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"TabularPolicy": TabularPolicy}
    gamma: float
    tolerance: float
    _policy: TabularPolicy
    _problem: str
    _written: int
    """The checksum of the table as it was last written."""
    _plan: np.ndarray
    _values: np.ndarray | None = None
    _residual: float
    _error_bound: float
    _unwritten: tuple[FiniteMDP, Planner, np.ndarray] | None = None

    def __init__(
        self,
        policy: str | type[TabularPolicy],
        env: GymEnv | str | None,
        *,
        gamma: float = 0.99,
        tolerance: float = 1e-9,
        fused: bool | Literal["auto"] = "auto",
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
        :param gamma: the discount.
        :param tolerance: `learn` returns once no value can be further than this from the optimum.
        :param fused: accepted as the learners accept it. Sweeps are always compiled.
        :param tensorboard_log: a folder for TensorBoard's logs.
        :param policy_kwargs: more arguments for the policy's class.
        :param verbose: 1 prints the logs.
        :param seed: of all that is random. Without one, a seed is drawn and kept in `seed`.
        :param device: accepted for SB3's sake. This agent runs on the CPU.
        :param _init_setup_model: False leaves the policy unmade, for `load`.
        """
        self._construct(locals())

    def _first_plan(self, mdp: FiniteMDP, planner: Planner) -> np.ndarray:
        raise NotImplementedError

    def _sweep(self, planner: Planner, plan: np.ndarray) -> tuple[np.ndarray, float, float]:
        """Improve `plan` in place, and return the values, the residual and the error's bound."""
        raise NotImplementedError

    def _setup_model(self) -> None:
        self._prepare()
        if self.env is not None:
            model_of(self.env, time_limit=False)  # to refuse an env without one at once
        self.policy_kwargs = listed_observations(self) | self.policy_kwargs
        arguments = self.observation_space, self.action_space
        self.policy = self.policy_class(*arguments, **self.policy_kwargs)  # type: ignore[assignment]
        self._problem, self._plan, self._written = "", np.empty(0), self._table_checksum()
        self._residual = self._error_bound = math.inf
        self._finish_setup()

    @property  # type: ignore[override]
    def policy(self) -> TabularPolicy:
        """Writing the table costs several sweeps, so it waits until someone looks."""
        if self._unwritten is not None:
            latest, self._unwritten = self._unwritten, None
            self._write_q_table(*latest)
        return self._policy

    @policy.setter
    def policy(self, policy: TabularPolicy) -> None:
        self._policy = policy

    @property
    def q_table(self) -> np.ndarray:
        """(states, actions), with minus infinity for masked actions and 0 in unreachable rows."""
        return self.policy.q_table

    @property
    def values(self) -> np.ndarray:
        """By row, the state values of the last sweep. `q_table` looks one step ahead of them."""
        best = self.q_table.max(axis=1)
        is_current = self._values is not None and self._written == self._table_checksum()
        return self._values.copy() if is_current else best  # type: ignore[union-attr]

    @property
    def residual(self) -> float:
        """The largest Bellman residual that the last sweep met."""
        return self._residual

    @property
    def error_bound(self) -> float:
        """No value is further than this from the optimum."""
        return self._error_bound

    @property
    def converged(self) -> bool:
        return self.error_bound <= self.tolerance or self.residual == 0

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | Literal["auto"] | None = "auto",
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Sweep until converged, or `total_timesteps` times. `log_interval` counts sweeps."""
        is_auto = log_interval == "auto"
        if log_interval is not None:
            log_interval = checks.integer("log_interval", 1 if is_auto else log_interval, 1)
        tb_log_name = tb_log_name or type(self).__name__
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        no_episode_ends = {"dones": np.zeros(self.n_envs, bool), "infos": [{}] * self.n_envs}
        callback.on_training_start(locals() | no_episode_ends, globals())
        try:
            problem, is_watched = self._problem_now(None), not pacing.is_idle(callback)
            go_on = True
            while go_on and self.num_timesteps < total_timesteps and not self.converged:
                values, self._residual, self._error_bound = self._sweep(problem[1], self._plan)
                self.num_timesteps += 1
                self._unwritten = *problem, values
                go_on = callback.on_step()
                if log_interval and (self.num_timesteps % log_interval == 0 or self.converged):
                    # Nobody knows how many sweeps there will be, so tables come at powers of two.
                    is_last = self.converged or self.num_timesteps == total_timesteps
                    self._write_logs(not is_auto or is_last or self.num_timesteps.bit_count() == 1)
                problem = self._problem_now(problem) if is_watched else problem
        finally:
            self.policy  # noqa: B018  (write the table, and let go of the solver's arrays)
            callback.on_training_end()
        return self

    def _problem_now(self, last: tuple[FiniteMDP, Planner] | None) -> tuple[FiniteMDP, Planner]:
        """After a user's code, which may have changed the env, the discount or the table."""
        if self._unwritten is None and self._written != self._table_checksum():
            if self.q_table.any():
                raise ValueError(
                    f"{type(self).__name__} works from values of its own, so edits to q_table "
                    "would be lost. Set q_table[:] = 0 to plan afresh"
                )
            self._problem, self._written, last = "", self._table_checksum(), None
            self._values = None
        assert self.env is not None
        if last is None:
            self._attach_env(self.env)
        mdp, terminal_step = untimed_model(self.env)
        if last is not None and last[0] is mdp and last[1].gamma == self.gamma:
            return last
        warn_if_limit_matters(planner := self._planner_for(mdp), terminal_step, depth=3)
        return mdp, planner

    def _table_checksum(self) -> int:
        return zlib.crc32(np.ascontiguousarray(self._policy.q_table).data)

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: Device = "auto"
    ) -> None:
        """Another model's table comes without its plan, so `learn` then plans afresh."""
        super().set_parameters(load_path_or_dict, exact_match, device)
        self._problem, self._values, self._written = "", None, self._table_checksum()

    def _planner_for(self, mdp: FiniteMDP) -> Planner:
        """Also starts afresh, unless the plan in hand is for this very model and discount."""
        planner = Planner(table_of(mdp), self.gamma)
        if mdp.has_hidden_state:  # to refuse at once if no table by observation can be optimal
            observing_optimum(mdp, self.gamma, None, planner.start_value())
        if (digest := planner.table.digest(self.gamma)) != self._problem:
            self._problem, self._plan = digest, self._first_plan(mdp, planner)
            self._residual = self._error_bound = math.inf
        return planner

    def _write_q_table(self, mdp: FiniteMDP, planner: Planner, values: np.ndarray) -> None:
        q_values = planner.action_values(values)
        # Without a bound from sweeps, a policy that is greedy for near-optimal values can be poor.
        is_done = (
            self.error_bound <= self.tolerance or self.residual == 0
        ) and not planner.sweeps_bound_error
        actions = planner.optimal_policy if is_done else planner.greedy_policy(q_values)
        values = values[:START]
        if mdp.has_hidden_state:  # states that look alike share a row
            seen = observing_optimum(mdp, self.gamma, None, planner.start_value())
            values, q_values = (optimum_by_row(mdp, x, seen) for x in (values, q_values))
            actions = seen if is_done else q_values.argmax(axis=1)
        # `predict` takes the first of equal actions, which may never finish. Tip the balance.
        is_finite = np.isfinite(q_values.max(axis=1))
        tipped = np.flatnonzero((actions != q_values.argmax(axis=1)) & is_finite)
        q_values[tipped, actions[tipped]] = np.nextafter(q_values[tipped].max(axis=1), np.inf)
        rows = self.policy.index.rows(mdp.numbers)
        self.q_table[rows] = q_values
        self._values = np.zeros(len(self.q_table))
        self._values[rows] = values
        self.policy.array("masked")[rows] = False if mdp.action_mask is None else ~mdp.action_mask
        self._written = self._table_checksum()

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """The best action. A planner never explores."""
        return self.policy.predict(observation, state, action_masks=action_masks)

    def greedy_actions(self, rows: np.ndarray) -> np.ndarray:
        return self.policy.greedy_actions(rows)

    def action_probabilities(
        self, observations: Any, deterministic: bool = True, action_masks: ArrayLike | None = None
    ) -> np.ndarray:
        return self.policy.greedy_probabilities(observations, action_masks)

    def state_values(self, observations: Any) -> np.ndarray:
        return self.values[
            self.policy.index.rows(as_batch(observations, self.observation_space)[0])
        ]

    def dump_logs(self) -> None:
        self.logger.record("train/residual", self.residual)
        self.logger.record("train/error_bound", self.error_bound)
        super().dump_logs()

    def _state(self) -> dict[str, Any]:
        errors = np.array([self.residual, self.error_bound])
        plan = {"problem": self._problem, "plan": self._plan, "values": self.values}
        return super()._state() | plan | {"errors": errors}

    def _restore(self, state: dict[str, Any], force_reset: bool) -> None:
        super()._restore(state, force_reset)
        self._problem, self._plan = state["problem"], np.array(state["plan"])
        self._residual, self._error_bound = state["errors"].tolist()
        self._values = state.get("values")
