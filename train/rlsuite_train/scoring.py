"""How good a greedy policy is: exactly where the env has a model, and by sampling otherwise."""

import contextlib
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

import gym_rlsuite
from gym_rlsuite import checks, exact
from gym_rlsuite.changing import ChangingEnv
from gym_rlsuite.exact import play
from gym_rlsuite.exact.policies import Choices, choices_of
from gym_rlsuite.exact.regret import warn_if_past_mask
from gym_rlsuite.twins import inspect_env
from rlsuite_agents.sb3_policy import on_raw_observations
from rlsuite_train.environments import best_return
from rlsuite_train.metrics import GAIN, RETURN, TRAINING_RETURN, VALUE_ERROR, Metric, Score
from rlsuite_train.plain_agent import PlainAgent, Unvoted
from rlsuite_train.sampling import STEP_CAP, Budget, at_random, play_out, sample, vector_env
from rlsuite_train.seeding import global_generators_kept, seed_envs
from rlsuite_train.trained_env import FrozenEnv, changed_env

CURVE_BUDGET, FINAL_BUDGET = Budget(20, 4_000), Budget(100, 30_000)
SCORING_SEED = 1_000_000_007
_NEGLIGIBLE_DISCOUNT = 1e-6
_MOST_SUB_ENVS = 1_000
_MOST_CACHED_SCORES = 10_000


class Scorer:
    """Scores policies on one env, whose model and optimum it works out once.

    :param make: gives the env, which is never stepped.
    :param has_spec: whether `gym.make(env.spec)` gives a copy. Otherwise `make` must.
    :param tabulate: build the env's table however long that takes, and keep it as `table`.
    """

    def __init__(
        self, make: Callable[[], gym.Env], has_spec: bool = True, tabulate: bool = False
    ) -> None:
        self.make, self.has_spec = make, has_spec
        self.table: gym.Env | None = gym_rlsuite.tabulate(make()) if tabulate else None
        self.why_sampled = self.why_no_optimum = ""
        self._optima: dict[float | None, float | None] = {}
        self._cached_scores: dict[tuple[bytes, float], Score] = {}

    @cached_property
    def env(self) -> gym.Env:
        return self.make() if self.table is None else self.table

    @cached_property
    def task(self) -> exact.Task | None:
        try:
            return exact.model_of(self.env)
        except ValueError as error:
            self.why_sampled = str(error)
            return None

    @cached_property
    def trains_without_table(self) -> bool:
        """Whether the env was tabulated for scoring, while agents train on the env itself."""
        return self.task is not None and inspect_env(self.env).unknown is not None

    @cached_property
    def never_ends(self) -> bool:
        """Whether no episode can end. An unknown env is judged by `STEP_CAP` random steps."""
        if self.task is not None:
            return play.never_ends(self.task)
        if self.time_limit or not inspect_env(self.env).unknown:
            return False
        # An env that fails here will say so where it is trained on or scored.
        with contextlib.suppress(Exception), self._copy() as copy:
            return not play_out(copy, at_random(copy.action_space), STEP_CAP, 0).has_ended
        return False

    @cached_property
    def time_limit(self) -> int | None:
        return self.env.spec and self.env.spec.max_episode_steps  # type: ignore[return-value]

    @property
    def n_states(self) -> int:
        return self.task.mdp.n_states if self.task else 0

    def metric_for(self, classes: Sequence[object]) -> Metric:
        """The metric by which agents of all these classes can be judged."""
        predicts = [hasattr(each, "value_error") for each in classes]
        if any(predicts):
            if not all(predicts):
                raise ValueError("Agents that predict values cannot be compared with ones that act")
            if self.task is None:
                raise ValueError(f"A prediction is judged by the exact values. {self.why_sampled}")
            return VALUE_ERROR
        if self.task is None:
            return TRAINING_RETURN if isinstance(self.env.unwrapped, ChangingEnv) else RETURN
        by_gain = any(getattr(each, "is_average_reward", False) for each in classes)
        return GAIN if by_gain and self.never_ends else RETURN

    def gamma_for(self, model: object) -> float:
        """The model's own gamma if the env never ends, and otherwise 1."""
        own = float(getattr(model, "gamma", 1))
        return own if own < 1 and self.never_ends else 1.0

    def optimum(self, gamma: float | None) -> float | None:
        """The best return, or for no gamma the best gain. Hidden state may leave it unknown."""
        if self.task is not None and gamma not in self._optima:
            try:
                self._optima[gamma] = (
                    exact.optimal_gain(self.task.mdp)
                    if gamma is None
                    else best_return(self.task, gamma)
                )
            except exact.HiddenState as error:
                self._optima[gamma], self.why_no_optimum = None, str(error)
        return self._optima.get(gamma)

    def score(
        self,
        model: Any,
        budget: Budget,
        seed: int,
        gamma: float,
        metric: Metric = RETURN,
        as_trained: bool = False,
    ) -> Score:
        """With `as_trained`, episodes are sampled on the model's own env as it now stands."""
        if metric == VALUE_ERROR:
            return Score(model.value_error(), metric=metric)
        if metric == TRAINING_RETURN:  # which only the run itself knows
            return Score(math.nan, metric=metric)
        if self.task is None or _is_recurrent(model):
            return self._sample(model, budget, seed, gamma, as_trained)
        mdp = self.task.mdp
        is_plain = isinstance(model, PlainAgent)
        model = Unvoted(model) if is_plain else on_raw_observations(model, mdp.observation_space)
        if metric == GAIN:
            return _with_regret(exact.policy_gain(mdp, model), self.optimum(None), metric=metric)
        return self._exact_return(self.task, choices_of(model, mdp, True), gamma)

    def score_q_table(self, q_table: np.ndarray, gamma: float) -> Score:
        """The exact return of its argmax. It is cached, since short runs meet the same policies."""
        actions, cache = q_table.argmax(axis=1), self._cached_scores
        if (key := (actions.tobytes(), gamma)) not in cache:
            if len(cache) >= _MOST_CACHED_SCORES:
                cache.clear()
            assert self.task is not None
            by_state = actions[self.task.mdp.rows].reshape(-1, 1)
            choices = Choices(by_state, np.ones(by_state.shape))
            cache[key] = self._exact_return(self.task, choices, gamma)
        return cache[key]

    def try_score(
        self, model: object, budget: Budget, seed: int, gamma: float, metric: Metric
    ) -> Score:
        """A run's `score`. An error is returned in it, so that training goes on."""
        try:
            return self.score(model, budget, seed, gamma, metric, as_trained=True)
        except Exception as error:
            return Score(math.nan, gamma=gamma, error=f"{type(error).__name__}: {error}")

    def on_curve(self, model: object, seed: int, step: int, gamma: float, metric: Metric) -> Score:
        """The score at a point of a learning curve. Each run and step samples its own episodes."""
        return self.try_score(model, CURVE_BUDGET, fresh_seed(seed, step), gamma, metric)

    def changed_env(self, model: object) -> FrozenEnv | None:
        """The env that `model` is training on, if a new one would play otherwise."""
        if self.task is not None or not inspect_env(self.env).unknown:
            return None
        with contextlib.closing(self._copy()) as new:
            return changed_env(model, new, self.time_limit or STEP_CAP)

    def __getstate__(self) -> dict[str, Any]:
        """A worker makes its own env, and any model that is quick to make."""
        is_quick = vars(self).get("task") is not None and not self.trains_without_table
        left_out = ["env", "task"] if is_quick else ["env"]
        return {name: each for name, each in vars(self).items() if name not in left_out}

    def _exact_return(self, task: exact.Task, choices: Choices, gamma: float) -> Score:
        best, played = self.optimum(gamma), play.Play(*task, choices, gamma)
        has_goal = task.mdp.knows_success and not self.never_ends
        success = played.success_probability() if has_goal else None
        earned = played.expected_return()
        warn_if_past_mask(task.mdp, math.inf if best is None else best, earned)
        return _with_regret(earned, best, success_probability=success, gamma=gamma)

    def _copy(self) -> gym.Env:
        if not self.has_spec:
            return self.make()
        if self.env.spec is None:
            raise ValueError("Sampling needs copies of the env, so it must come from gym.make")
        return gym.make(self.env.spec)

    def _copies(self, count: int) -> gym.vector.VectorEnv:
        if self.has_spec and self.env.spec:
            return vector_env(self.env, self.env.spec, count)
        return gym.vector.SyncVectorEnv([self._copy] * count)

    def _sample(
        self, model: object, budget: Budget, seed: int, gamma: float, as_trained: bool
    ) -> Score:
        horizon = self.time_limit or STEP_CAP
        if gamma < 1 and not self.time_limit:
            needed = math.log(_NEGLIGIBLE_DISCOUNT) / math.log(max(gamma, _NEGLIGIBLE_DISCOUNT))
            horizon = min(horizon, math.ceil(needed))
        width, is_unknown = min(budget.episodes, _MOST_SUB_ENVS), inspect_env(self.env).unknown
        # A vector env would cast the observations that a plain agent knows.
        is_single = isinstance(model, PlainAgent) and is_unknown
        with contextlib.ExitStack() as stack:
            if is_unknown:
                stack.enter_context(global_generators_kept())
            if trained := as_trained and self.changed_env(model):
                envs = trained.copy(seed) if is_single else trained.copies(seed, width)
            else:
                envs = self._copy() if is_single else self._copies(width)
                stack.callback(envs.close)
            if is_unknown:
                each = [envs] if isinstance(envs, gym.Env) else getattr(envs.unwrapped, "envs", [])
                stack.callback(seed_envs(each, seed))
            return sample(envs, model, budget, None if trained else seed, gamma, horizon)


def score(
    env: gym.Env,
    model: object,
    episodes: int | Budget = FINAL_BUDGET,
    seed: int = SCORING_SEED,
    gamma: float | None = None,
) -> Score:
    """The greedy policy's score on `env`, as `gym.make` gave it. That env is never stepped.

    Without `gamma`, returns are undiscounted, unless the env never ends: see `Scorer.gamma_for`.
    """
    scorer = Scorer(lambda: env)
    gamma = scorer.gamma_for(model) if gamma is None else checks.number("gamma", gamma, 0, 1)
    if not isinstance(episodes, Budget):
        episodes = Budget(checks.integer("episodes", episodes, 1), 0)
    return scorer.score(model, episodes, seed, gamma)


def _is_recurrent(model: object) -> bool:
    """Its action depends on the episode so far, so no table of states can score it."""
    return hasattr(getattr(model, "policy", None), "lstm_actor")


def _with_regret(earned: float, best: float | None, **more: Any) -> Score:
    if best is None:
        return Score(earned, **more)
    is_equal = math.isclose(best, earned, rel_tol=1e-9)  # to the solvers' errors
    return Score(earned, best, 0.0 if is_equal else best - earned, **more)


def fresh_seed(run_seed: int, step: int) -> int:
    """The seed of the episodes at one point of a curve, with room to add a sub-env's number."""
    return int(np.random.SeedSequence([run_seed, step]).generate_state(1)[0] >> 1)
