"""How good a greedy policy is: exactly where the env has a model, and by sampling otherwise."""

import contextlib
import math
from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from gym_rlsuite import checks, exact
from gym_rlsuite.env import KernelEnv
from gym_rlsuite.exact import play
from gym_rlsuite.rollout import Chooser, Moment, greedy, rollout
from gym_rlsuite.twins import inspect_env
from gym_rlsuite.vector import KernelVectorEnv
from rlsuite_train.statistics import rate_interval, return_interval

STEP_CAP = 10_000
"""Where a sampled episode is cut off, in an env that has no time limit."""
SCORING_SEED = 1_000_000_007
_NEGLIGIBLE_DISCOUNT = 1e-6
_MOST_SUB_ENVS = 1_000


class Budget(NamedTuple):
    """Batches of `episodes` are played until they have taken `steps`, so that results repeat."""

    episodes: int
    steps: int


CURVE_BUDGET, FINAL_BUDGET = Budget(20, 4_000), Budget(100, 30_000)


class Score(NamedTuple):
    mean_return: float  # minus infinity if exact, with no time limit and no ending
    optimal_return: float | None = None
    regret: float | None = None
    success_probability: float | None = None  # None where the env does not say what success is
    returns: np.ndarray | None = None  # of the sampled episodes; None if the score is exact
    gamma: float = 1.0  # the discount of the returns and the regret
    cut_off: int = 0  # sampled episodes that reached `STEP_CAP`
    error: str | None = None  # why there are no figures

    def details(self) -> dict[str, Any]:
        """What must stand beside the figures, under the names that every file uses."""
        found: dict[str, Any] = {"scoring_gamma": self.gamma} if self.gamma < 1 else {}
        if self.returns is None:
            return found | ({"scoring_error": self.error} if self.error else {})
        count, intervals = len(self.returns), {"return": return_interval(self.returns)}
        if self.success_probability is not None:
            intervals["success"] = rate_interval(self.success_probability, count)
        for name, (_, low, high) in intervals.items():
            bounds = (low, high) if math.isfinite(high - low) else (None, None)
            found[f"{name}_low"], found[f"{name}_high"] = bounds
        return (
            found | {"test_episodes": count} | ({"cut_off": self.cut_off} if self.cut_off else {})
        )


def score(
    env: gym.Env,
    model: Any,
    episodes: int | Budget = FINAL_BUDGET,
    seed: int = SCORING_SEED,
    gamma: float | None = None,
) -> Score:
    """The greedy policy's score on `env`, as `gym.make` gave it. That env is never stepped.

    Without `gamma`, the discount is `scoring_gamma`.
    """
    gamma = scoring_gamma(env, model) if gamma is None else checks.number("gamma", gamma, 0, 1)
    if exact.has_model(env):
        found = Score(*exact.evaluate(env, model, gamma=gamma), gamma=gamma)
        is_endless = not found.success_probability and never_ends(env)
        return found._replace(success_probability=None) if is_endless else found
    if not isinstance(episodes, Budget):
        episodes = Budget(checks.integer("episodes", episodes, 1), 0)
    return _sample(env, model, episodes, seed, gamma)


def try_score(env: gym.Env, model: Any, budget: Budget, seed: int, gamma: float) -> Score:
    """`score` for a model in training, which no failure here may cost."""
    try:
        return score(env, model, budget, seed, gamma)
    except Exception as error:
        return Score(math.nan, gamma=gamma, error=f"{type(error).__name__}: {error}")


def fresh_seed(run_seed: int, step: int) -> int:
    """For the episodes of one point of a curve. It leaves room to add a sub-env's number."""
    return int(np.random.SeedSequence([run_seed, step]).generate_state(1)[0] >> 1)


def scoring_gamma(env: gym.Env, model: Any) -> float:
    """The model's own gamma if the env never ends, and otherwise 1."""
    own = float(getattr(model, "gamma", 1))
    return own if own < 1 and never_ends(env) else 1.0


def check_optimum(env: gym.Env, gamma: float) -> None:
    """Refuse an infinite optimum, with the options that make it finite."""
    if gamma == 1 and exact.has_model(env) and exact.model_of(env).time_limit is None:
        try:
            exact.optimal_return(env)
        except ValueError as error:
            raise ValueError(f"{error}: --gamma X, or --env-arg max_episode_steps=N") from None


def never_ends(env: gym.Env) -> bool:
    """With no time limit. An env that we do not know is judged by `STEP_CAP` random steps."""
    if env.spec is None or env.spec.max_episode_steps or not inspect_env(env).unknown:
        return exact.has_model(env) and play.never_ends(exact.model_of(env))
    # An env that fails here will say so where it is trained on or scored.
    with contextlib.suppress(Exception), gym.make(env.spec) as copy:
        return not _play_out(copy, _at_random(copy.action_space), STEP_CAP, 0).has_ended
    return False


def _at_random(space: gym.Space) -> Chooser:
    def choose(_: Any, info: Mapping[str, Any]) -> Any:
        mask = info.get("action_mask")
        return space.sample() if mask is None else space.sample(np.asarray(mask, np.int8))

    space.seed(0)
    return choose


def _sample(env: gym.Env, model: Any, budget: Budget, seed: int, gamma: float) -> Score:
    if env.spec is None:
        raise ValueError("Sampling needs copies of the env, so it must come from gym.make")
    horizon = env.spec.max_episode_steps or STEP_CAP
    if gamma < 1 and not env.spec.max_episode_steps:
        needed = math.log(_NEGLIGIBLE_DISCOUNT) / math.log(max(gamma, _NEGLIGIBLE_DISCOUNT))
        horizon = min(horizon, math.ceil(needed))
    width, steps = min(budget.episodes, _MOST_SUB_ENVS), 0
    batches: list[Moment] = []
    with contextlib.closing(_vector_env(env, env.spec, width)) as sub_envs:
        while len(batches) * width < budget.episodes or steps < budget.steps:
            start = None if batches else seed  # later batches go on in the same random streams
            batches.append(_play_out(sub_envs, greedy(model), horizon, start, gamma))
            steps += batches[-1].steps * width
    count = None if budget.steps else budget.episodes
    returns, has_ended, successes = (
        np.concatenate(column)[:count] for column in list(zip(*batches, strict=True))[1:]
    )
    # An episode cut short where the discount is negligible might yet have succeeded.
    is_unknown = np.isnan(successes).all() or (horizon < STEP_CAP and not has_ended.all())
    success = None if is_unknown else float(np.nan_to_num(successes).mean())
    cut_off = int((~has_ended).sum()) if horizon == STEP_CAP else 0
    return Score(float(returns.mean()), None, None, success, returns, gamma, cut_off)


def _vector_env(env: gym.Env, spec: EnvSpec, count: int) -> gym.vector.VectorEnv:
    """The env's own vector env, or one of its compiled twin, or else copies stepped in turn."""
    if spec.vector_entry_point or spec.additional_wrappers or inspect_env(env).why_not_compiled:
        return gym.make_vec(spec, count)
    with gym.make(spec) as copy:
        copy.reset(seed=0)  # only then has it a state
        (sub_env,) = inspect_env(copy).sub_envs
    if (twin := sub_env.twin).info() or sub_env.time_limit != (spec.max_episode_steps or math.inf):
        return gym.make_vec(spec, count)  # for action masks, or a time limit of its own
    single = KernelEnv(twin.dynamics, twin.read(), env.observation_space, env.action_space)
    single.has_goal = twin.reports_success
    return KernelVectorEnv(lambda: single, count, spec.max_episode_steps)


def _play_out(
    env: Any, choose: Chooser, horizon: int, seed: int | None, gamma: float = 1
) -> Moment:
    return deque(islice(rollout(env, choose, seed, gamma), horizon + 1), maxlen=1).pop()
