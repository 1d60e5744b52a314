"""Agents and `exact` on the table of a user's env."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from own_envs import RIGHT, Line
from stable_baselines3 import A2C

from gym_rlsuite import exact, tabulate
from rlsuite_agents import PolicyIteration, QLearning, ValueIteration


def test_a_loaded_model_that_saw_whole_numbers_normalized_is_refused():
    env = Line(observe=lambda x: np.array([x]), observation_space=spaces.Box(0, 4, (1,), np.int64))
    model = A2C("MlpPolicy", env, device="cpu")
    model._last_original_obs, model._last_obs = np.array([[2]]), np.float32([[1.75]])
    with pytest.raises(ValueError, match="VecNormalize"):
        exact.policy_return(env, model)


def test_policy_iteration_starts_from_and_lists_the_envs_own_actions():
    env = Line(action_space=spaces.Discrete(2, start=-1))
    model = PolicyIteration("TabularPolicy", env, initial_policy=lambda _: -1).learn(10)
    assert [each[:4].tolist() for each in (model.policies[0], model.policies[-1])] == [
        [-1] * 4,
        [0] * 4,
    ]


def test_blame_on_a_task_that_only_its_time_limit_keeps_finite_asks_for_a_discount():
    shop = wrappers.TimeLimit(Line(lambda env: {"reward": env.x, "terminated": False}), 6)
    with pytest.raises(ValueError, match=r"without the time limit.*gamma below 1"):
        exact.diagnose(shop, RIGHT)
    assert exact.diagnose(shop, RIGHT, gamma=0.9).regret == 0


FORMS = {
    "box": (spaces.Box(0, 1, (2,)), lambda x: np.array([x / 10, -0.0])),
    "dict": (
        spaces.Dict(x=spaces.Discrete(5), half=spaces.Box(0, 9, (1,))),
        lambda x: {"x": x, "half": np.float32([x / 2])},
    ),
    "tuple": (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), lambda x: (x % 2, x // 2)),
    "binary": (spaces.MultiBinary(5), lambda x: np.eye(5, dtype=np.int8)[x]),
}


@pytest.mark.parametrize("form", FORMS)
def test_tabular_agents_take_any_finite_observations_and_any_discrete_actions(form, tmp_path):
    space, observe = FORMS[form]
    options = {
        "observation_space": space,
        "observe": observe,
        "action_space": spaces.Discrete(2, start=-1),
    }
    env = Line(lambda env: {"terminated": env.x == 4 or env.steps >= 9}, **options)
    table = tabulate(env)
    assert repr(table.reset()[0]) == repr(observe(0))
    models = [
        QLearning("TabularPolicy", each, seed=0, fused=fused)
        for each, fused in ((table, True), (env, False))
    ]
    fused, stepped = (each.learn(2000) for each in models)
    assert np.array_equal(fused.q_table, stepped.q_table)
    fused.save(tmp_path / "model")
    planner = ValueIteration("TabularPolicy", env).learn(100)
    for policy in (
        QLearning.load(tmp_path / "model"),
        planner,
        exact.solve(env).policy,
        lambda _: 0,
    ):
        assert exact.evaluate(env, policy).regret == 0
    assert fused.predict(env.reset()[0], deterministic=True)[0] == 0


def test_a_policy_that_reads_the_envs_state_is_refused_and_the_env_is_left_as_it_was():
    line, taxi = Line(length=4), gym.make("Taxi-v4")
    line.reset(), line.step(1), taxi.reset(seed=0)
    state = taxi.unwrapped.s
    with pytest.raises(ValueError, match="state of the Line, of which it reads x"):
        exact.policy_return(wrappers.TimeLimit(line, 9), lambda _: int(line.x < 2))
    with pytest.raises(ValueError, match="state of the TaxiEnv"):
        exact.policy_return(taxi, lambda _: taxi.unwrapped.action_mask(taxi.unwrapped.s).argmax())
    assert (line.x, line.trail, taxi.unwrapped.s) == (1, [1], state)
    assert exact.policy_return(line, lambda x: int(x < line.length)) == -4
    assert "__getattribute__" not in vars(gym.Env)


def test_a_tie_that_is_broken_at_random_is_not_taken_for_a_look_at_the_env():
    class Tying:
        env, generator = Line(length=4), np.random.default_rng(0)

        def predict(self, x, deterministic):
            return 1 if int(x) < self.env.length else self.generator.integers(2)

    assert {exact.policy_return(Tying.env, Tying()) for _ in range(10)} == {-4}


def test_a_setting_of_the_original_env_cannot_be_changed_on_its_table():
    table = tabulate(Line(price=1))
    table.unwrapped.price = 2
    with pytest.raises(AttributeError, match="Setting price cannot change a table"):
        exact.optimal_return(table)
