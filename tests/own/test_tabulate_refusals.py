"""What `tabulate` refuses, and the cause that it gives."""

import functools
import random
import secrets
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from own_envs import Line
from scipy import stats

from gym_rlsuite import exact, tabulate
from gym_rlsuite.tabulation import api


def count_episodes(env):
    env.episodes += 1


def remember_the_end(env):
    env.x = env.end


@functools.cache
def prize(cell):
    return random.randrange(2)


class Bonus(gym.Wrapper):
    def step(self, action):
        observation, reward, *ending, info = self.env.step(action)
        return observation, reward + info.get("episode", {"l": 0})["l"], *ending, info


def take_turns(env):
    env.is_odd = not env.is_odd


def take_behind_the_lists_back(env):
    coin = env.coins[0]
    list.__setitem__(env.coins, 0, 0)  # as C code would
    return {"reward": coin}


def rewind(env):
    random.setstate(random.Random(1).getstate())


def reseed(env):
    env.np_random = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Line(lambda env: {"reward": env.np_random.normal()}), r"continuous.*normal\(\)"),
        (lambda: Line(lambda env: {"reward": np.random.beta(1, 2)}), r"beta\(\)"),
        (lambda: Line(lambda env: {"reward": secrets.randbelow(2)}), "entropy.*randbelow"),
        (
            lambda: Line(lambda env: {"reward": time.perf_counter_ns()}),
            "cannot be followed|earlier",
        ),
        (lambda: Line(lambda env: {"reward": env.np_random.integers(2)}, reseed), "fixed seed"),
        (
            lambda: Line(lambda env: {"reward": next(env.pay)}, pay=(k for k in range(9))),
            "a generator, which cannot be copied",
        ),
        (lambda: Line(lambda env: {"reward": np.ones(2)}), "reward is a vector"),
        (
            lambda: Line(lambda env: {"reward": [0, 0][env.x]}),
            r"step\(1\) at the observation 1 raises IndexError.*\[0, 0\]",
        ),
        (
            lambda: Line(
                lambda env: {"reward": -(env.episodes > 1000)}, count_episodes, episodes=0
            ),
            "earlier episodes, through Line.episodes",
        ),
        (
            lambda: Line(lambda env: setattr(env, "end", env.x % 2), remember_the_end, end=0),
            "earlier episodes",
        ),
        (
            lambda: Line(lambda env: {"reward": env.is_odd}, take_turns, is_odd=False),
            "earlier episodes, through Line.is_odd",
        ),
        (lambda: Line(take_behind_the_lists_back, coins=[1] * 99), "episodes, through Line.coins"),
        (lambda: Line(lambda env: {"reward": stats.bernoulli.rvs(1e-9)}), "torch, SciPy"),
        (lambda: Line(lambda env: {"reward": random.randrange(4)}, rewind), r"came \d+ times in"),
        (lambda: Line(lambda env: {"reward": sum(env.trail)}), "over 300 states.*Line.trail.*sum"),
        (lambda: Line(None, lambda env: env.np_random.permutation(52)), "shuffles 52"),
        (lambda: Line(None, lambda env: env.np_random.integers(2, size=100)), "1,000,000 outcomes"),
        (lambda: Line(observe=lambda x: (x, x)), r"\(0, 0\) does not fit Discrete"),
        (lambda: Line(observe=lambda x: x + 1), "observation 5 is outside"),
        (lambda: Line(lambda env: {"reward": prize(env.x)}), "cached function"),
        (lambda: Bonus(wrappers.RecordEpisodeStatistics(Line())), "Put the monitor outermost"),
        (lambda: wrappers.NormalizeReward(Line()), "NormalizeReward.return_rms"),
        (lambda: Line(lambda env: {"reward": 2.0 ** env.np_random.geometric(0.5)}), "Cap the"),
        (lambda: gym.make("Pendulum-v1"), "Discrete actions"),
        (lambda: gym.make("Banana-v0"), "compiled code"),
    ],
)
def test_a_refusal_gives_the_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        tabulate(make(), max_states=300)


def test_an_attribute_is_followed_also_if_the_class_gives_its_first_value():
    class Fading(gym.RewardWrapper):
        steps = 0

        def reward(self, reward):
            self.steps += 1
            return reward - (self.steps < 100_000)

    class Keyed(Line):
        has_key = False

    def pay_once(env):
        is_found, env.has_key = not env.has_key and env.x == 1, env.has_key or env.x == 1
        return {"reward": 5.0 if is_found else -1.0}

    with pytest.raises(ValueError, match=r"earlier episodes, through Fading\.steps"):
        tabulate(Fading(gym.make("FrozenLake-v1")))
    env = Keyed(pay_once, lambda env: setattr(env, "has_key", False))
    assert exact.policy_return(env, lambda _: 1) == 2


def test_an_episode_count_that_only_gets_printed_is_no_curriculum():
    def report(env):
        count_episodes(env)
        if env.episodes % 100 == 0:
            print(f"Episode {env.episodes:5d}")

    assert exact.optimal_return(Line(None, report, episodes=0)) == -4


def test_unasked_it_stops_at_a_budget_and_names_tabulate(monkeypatch):
    monkeypatch.setattr(api, "UNASKED_CALLS", 10)
    env = Line(lambda env: {"reward": -3})
    with pytest.raises(ValueError, match=r"10 calls.*tabulate\(env\) goes further"):
        exact.optimal_return(env)
    assert exact.optimal_return(tabulate(env)) == -12


def test_a_step_that_does_more_work_uses_up_the_budget_sooner(monkeypatch):
    def work(env):
        return {"reward": -env.steps - sum(abs(each) for each in range(env.effort))}

    monkeypatch.setattr(api, "UNASKED_CALLS", 500)
    with pytest.raises(ValueError, match=r": 500 calls"):
        exact.model_of(Line(work, effort=0))
    with pytest.raises(ValueError, match=r": 1\d\d calls"):
        exact.model_of(Line(work, effort=2000))
