"""What the experiments of one sweep share in memory."""

import functools
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from gym_rlsuite.twins import inspect_env
from rlsuite_train.environments import WRAPPERS, argument_names, make_env, source_of
from rlsuite_train.fingerprint import Fingerprint
from rlsuite_train.own_code import short_name
from rlsuite_train.scoring import Scorer


class Context:
    """The user's own objects by name, and the scorer of the env, so that it is tabulated once."""

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {}
        self._last: tuple[tuple[Any, ...], Scorer] | None = None

    def scorer(self, env: str, env_args: Mapping[str, Any], tabulate: bool) -> Scorer:
        """The scorer of that env. Only the latest is cached, since each seed may have its own."""
        key, last = (env, dict(env_args), tabulate), self._last
        if last is None or last[0] != key:
            make = functools.partial(make_env, env, key[1], None, self.objects)
            is_id = isinstance(source_of(env, self.objects), str | EnvSpec)
            scorer = Scorer(make, is_id and WRAPPERS not in env_args, tabulate)
            if last is None and not argument_names(env) and not tabulate:
                _check_is_one_env(env, scorer)
                _check_seed_draws_no_rules(env, scorer)
            last = self._last = key, scorer
        return last[1]


def _check_is_one_env(name: str, scorer: Scorer) -> None:
    """Runs train on envs of their own, but all are scored on the table of the first."""
    if scorer.task is None:
        return
    other = Scorer(scorer.make)
    for part in ("env", "task"):  # equal envs spare us the second table
        if Fingerprint(getattr(scorer, part)).digest == Fingerprint(getattr(other, part)).digest:
            return
    raise ValueError(
        f"{short_name(name)} has other rules each time that it is made, so no one table scores "
        "it. Seed what it draws, with an argument set to {seed} for an env per run; or use "
        "--tabulate, or an instance in Python, so that all runs share one"
    )


def _check_seed_draws_no_rules(name: str, scorer: Scorer) -> None:
    """A run's env is reset with the run's seed, but the envs that score it are not."""

    def seeded(seed: int) -> gym.Env:
        (env := scorer.make()).reset(seed=seed)
        return env

    if not (
        inspect_env(scorer.env).unknown and isinstance(scorer.env.action_space, gym.spaces.Discrete)
    ):
        return
    tasks = (Scorer(functools.partial(seeded, seed)).task for seed in range(1, 4))
    first = scorer.task or next(tasks)
    for task in tasks if first else ():
        if task and task != first and Fingerprint(task).digest != Fingerprint(first).digest:
            raise ValueError(
                f"{short_name(name)} draws its rules at its first or a seeded reset(), so a run "
                "would be scored on other rules than it trained on. Draw them in __init__, from "
                "an argument that is set to {seed} for an env per run"
            )
