"""The kinds of env and policy that are accepted, and those that are refused."""

import dataclasses
import warnings

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces, wrappers
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

from gym_rlsuite import exact
from gym_rlsuite.wrappers import ShrinkingTimeLimit

SMALL = {"policy_kwargs": {"net_arch": [8]}, "seed": 0, "device": "cpu"}


@pytest.fixture
def lake():
    return gym.make("FrozenLake-v1")


def dry_lake():
    return gym.make("FrozenLake-v1", is_slippery=False)


def test_wrappers_that_only_watch_are_seen_through(lake):
    watched = wrappers.TimeLimit(wrappers.RecordEpisodeStatistics(lake), 30)
    assert exact.model_of(watched).time_limit == 30
    assert exact.model_of(watched, time_limit=False).time_limit is None
    assert exact.model_of(VecMonitor(DummyVecEnv([lambda: lake]))) == exact.model_of(lake)
    assert exact.has_model(make_vec_env("Racetrack-L-mild-v0", 2))


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (ShrinkingTimeLimit, "ShrinkingTimeLimit"),
        (lambda env: VecNormalize(DummyVecEnv([lambda: env]), norm_obs=False), "VecNormalize"),
        (lambda env: DummyVecEnv([lambda: env, lambda: gym.make("FrozenLake-v1", 5)]), "differ"),
        (lambda env: DummyVecEnv([lambda: env, dry_lake]), "differ"),
        (lambda env: DummyVecEnv([lambda: gym.Wrapper(env), dry_lake]), "differ"),
        (lambda _: gym.make("CartPole-v1"), "CartPoleEnv"),
    ],
)
def test_what_would_make_the_answer_wrong_is_named(lake, make, named):
    assert not exact.has_model(make(lake))
    with pytest.raises(ValueError, match=named):
        exact.optimal_return(make(lake))


@pytest.mark.parametrize("option", [{"gamma": 1.5}, {"time_limit": 0}, {"time_limit": "yes"}])
def test_bad_options_are_named(lake, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        exact.optimal_return(lake, **option)


def test_every_form_of_one_policy_has_one_return():
    env = gym.make("Racetrack-L-harsh-v0")
    actions = exact.solve(env).policy
    grid = actions.reshape(env.observation_space.nvec)

    class Batched:
        def predict(self, observations, state=None, episode_start=None, deterministic=False):
            assert deterministic
            return grid[tuple(observations.T)], None

    class Single:
        def predict(self, observation):
            x, y, vx, vy = observation
            return grid[x, y, vx, vy]

    def function(observation):
        return grid[tuple(observation)]

    for policy in (actions, actions.tolist(), np.eye(9)[actions], Batched(), Single(), function):
        assert exact.evaluate(env, policy).regret == 0


def test_a_predict_of_ones_own_outranks_an_inherited_shortcut(lake):
    best = exact.solve(lake).policy

    class Table:
        def greedy_actions(self, rows):
            return best[rows]

        def predict(self, observation):
            raise AssertionError

    class Contrary(Table):
        def predict(self, observation):
            return 0 * best[observation]

    assert exact.policy_return(lake, Table()) > 0.74
    assert exact.policy_return(lake, Contrary()) == 0


def test_a_function_gets_tuples_from_a_tuple_space(lake):
    space = spaces.Tuple([spaces.Discrete(4), spaces.Discrete(4, start=1)])
    cells = [(row, column + 1) for row in range(4) for column in range(4)]
    mdp = dataclasses.replace(exact.model_of(lake).mdp, observations=cells, observation_space=space)
    policy = dict(zip(cells, exact.solve(mdp).policy, strict=True))
    assert exact.policy_return(mdp, policy.get) == pytest.approx(14 / 17)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (np.zeros(15), r"shape \(16,\)"),
        (np.full(16, 4), "from 0 to 3"),
        (np.full(16, 0.5), "from 0 to 3"),
        (np.full(16, np.nan), "from 0 to 3"),
        (np.ones((16, 4)), "argmax"),
        (lambda _: "left", "numbers"),
        ("model.zip", "not a str"),
    ],
)
def test_a_broken_policy_is_refused_with_the_cause(lake, policy, message):
    with pytest.raises(ValueError, match=message):
        exact.policy_return(lake, policy)


def test_probabilities_that_nearly_sum_to_1_are_scaled():
    mdp = exact.FiniteMDP.from_transitions([[[(1, 0, 1, False)]] * 2])
    assert exact.policy_return(mdp, [[0.5, 0.50005]], time_limit=1000) == pytest.approx(1000)


def test_states_that_share_an_observation_are_weighted_by_the_policys_visits():
    fork, low, high = [[(1, 1, 0, False)], [(1, 2, 0, False)]], [(1, 1, 1, True)], [(1, 2, 5, True)]
    mdp = exact.FiniteMDP.from_transitions([fork, [low, low], [high, high]])
    mdp = dataclasses.replace(mdp, observations=[0, 1, 1], observation_space=spaces.Discrete(2))
    assert exact.state_values(mdp, [[0.75, 0.25], [1, 0]]) == pytest.approx([2, 2])


def test_a_function_that_draws_its_action_is_refused(lake):
    generator = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"different answers.*4 probabilities, not a draw"):
        exact.policy_return(lake, lambda _: generator.integers(4) * (generator.random() < 0.05))


def test_a_predict_that_cannot_be_told_to_stop_exploring_is_refused(lake):
    class Exploring:
        generator = np.random.default_rng(0)

        def predict(self, observation):
            return self.generator.integers(4) * (self.generator.random() < 0.1)

    with pytest.raises(ValueError, match="different answers"):
        exact.policy_return(lake, Exploring())


def test_ppo_is_evaluated_from_its_probabilities(lake):
    model = PPO("MlpPolicy", lake, **SMALL)
    with torch.no_grad():
        model.policy.action_net.weight *= 300
        states = torch.arange(16)
        logs = [model.policy.evaluate_actions(states, 0 * states + a)[1] for a in range(4)]
    chances = torch.stack(logs, dim=1).exp().numpy()
    stochastic = exact.policy_return(lake, model, deterministic=False)
    assert stochastic == pytest.approx(exact.policy_return(lake, chances), rel=1e-5)
    assert exact.policy_return(lake, model) == exact.policy_return(lake, chances.argmax(axis=1))
    assert exact.policy_return(lake, model) != pytest.approx(stochastic)


def test_dqn_explores_at_its_exploration_rate(lake):
    model = DQN("MlpPolicy", lake, buffer_size=10, **SMALL)
    model.exploration_rate = 0.4
    chances = 0.6 * np.eye(4)[model.predict(np.arange(16), deterministic=True)[0]] + 0.1
    found = exact.policy_return(lake, model, deterministic=False)
    assert found == pytest.approx(exact.policy_return(lake, chances))


@pytest.mark.parametrize("deterministic", [True, False])
def test_maskable_ppo_gets_the_masks(deterministic):
    mdp = exact.FiniteMDP.from_transitions(
        [[[(1, 0, 5, True)], [(1, 0, 1, True)]]], action_mask=[[False, True]]
    )
    model = MaskablePPO("MlpPolicy", exact.FiniteEnv(mdp), **SMALL)
    model.policy.action_net.bias.data[0] = 3
    assert exact.evaluate(mdp, model, deterministic=deterministic) == pytest.approx((1, 1, 0, 1))


def test_policies_that_depend_on_history_are_refused(lake):
    recurrent = RecurrentPPO("MlpLstmPolicy", lake, policy_kwargs={"lstm_hidden_size": 4})
    with pytest.raises(ValueError, match=r"recurrent.*history"):
        exact.policy_return(lake, recurrent)
    stacked = PPO("MlpPolicy", VecFrameStack(make_vec_env("Maze-v0"), 2), **SMALL)
    with pytest.raises(ValueError, match=r"stacks frames.*history"):
        exact.policy_return(gym.make("Maze-v0"), stacked)


@pytest.mark.parametrize("normalized", [True, False])
@pytest.mark.parametrize(
    ("algorithm", "options"),
    [(PPO, {"n_steps": 32, "batch_size": 32, "n_epochs": 1}), (DQN, {"buffer_size": 100})],
)
def test_a_model_that_saw_normalized_observations_is_refused_also_once_loaded(
    tmp_path, algorithm, options, normalized
):
    env = VecNormalize(make_vec_env("Maze-v0", 2), norm_obs=normalized)
    model = algorithm("MlpPolicy", env, **options, **SMALL).learn(64)
    model.save(tmp_path / "model")
    for policy in (model, algorithm.load(tmp_path / "model")):
        if normalized:
            with pytest.raises(ValueError, match="VecNormalize"):
                exact.policy_return(gym.make("Maze-v0"), policy)
        else:
            assert exact.policy_return(gym.make("Maze-v0"), policy) < 0


def test_ppo_that_is_loaded_onto_a_raw_env_is_still_known_to_have_seen_normalized_ones(tmp_path):
    env = VecNormalize(make_vec_env("Maze-v0"))
    PPO("MlpPolicy", env, n_steps=64, **SMALL).learn(64).save(tmp_path / "model")
    with pytest.raises(ValueError, match="VecNormalize"):
        exact.policy_return("Maze-v0", PPO.load(tmp_path / "model", gym.make("Maze-v0")))


def test_a_pandas_policy_is_read_by_its_labels(lake):
    policy = exact.solve(lake).policy
    shuffled = pd.Series(policy).sample(frac=1, random_state=0)
    assert exact.policy_return(lake, shuffled) == exact.policy_return(lake, policy)

    def choices(following):
        return {"stop": [(1, "end", 1, True)], "go": [(1, following, 2, following == "end")]}

    mdp = exact.FiniteMDP.from_transitions({"near": choices("far"), "far": choices("end")})
    frame = pd.DataFrame([[1, 0], [0, 1], [1, 0]], ["end", "far", "near"], ["Go", "Stop"])
    assert exact.policy_return(mdp, frame) == 2 + 1


def test_a_model_keeps_its_start_when_the_users_array_is_used_again():
    start, P = np.array([1.0, 0]), np.array([[[0, 1.0], [0, 1]]])
    mdp = exact.FiniteMDP.from_arrays(P, [5, 0], start=start)
    start[:] = 0, 1
    assert exact.optimal_return(mdp) == 5


def test_an_id_serves_as_the_env_and_an_array_may_have_an_axis_per_variable():
    env = gym.make("Racetrack-L-mild-v0")
    by_observation = exact.solve(env).policy.reshape(env.observation_space.nvec)
    optimum = exact.optimal_return("Racetrack-L-mild-v0")
    assert exact.policy_return(env, by_observation) == pytest.approx(optimum)
    assert exact.policy_return(env, np.eye(9)[by_observation]) == pytest.approx(optimum)


class Latch:
    """Goes down from the moment that it has seen the start."""

    action = 0

    def predict(self, state):
        if state == 0:
            self.action = 1
        return self.action if state != 15 else 3


class Thermostat:
    def __init__(self):
        self.memory = {"is_on": True}

    def predict(self, state, deterministic=True):
        if not 2 < state < 7:
            self.memory["is_on"] = state <= 2
        return int(self.memory["is_on"])


def latched():
    has_started = False

    def policy(state):
        nonlocal has_started
        has_started |= state == 0
        return int(has_started)

    return policy


@pytest.mark.parametrize("make", [Latch, Thermostat, lambda: Thermostat().predict, latched])
def test_a_policy_that_remembers_is_refused_and_left_as_it_was(make):
    policy = make()
    with pytest.raises(ValueError, match="goes by that: it depends on history"):
        exact.policy_return("FrozenLake-v1", policy)
    used, new = (getattr(each, "predict", each) for each in (policy, make()))
    assert used(4) == new(4)


def test_a_policy_that_only_takes_notes_is_scored_and_left_as_it_was():
    class Learner:
        calls = 0

        def predict(self, state):
            self.calls, self.last_state = self.calls + 1, state
            return state % 4

    found = exact.policy_return("FrozenLake-v1", learner := Learner())
    assert found == exact.policy_return("FrozenLake-v1", np.arange(16) % 4)
    assert vars(learner) == {}


@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_a_predict_that_draws_although_told_not_to_is_scored_by_its_usual_actions(epsilon):
    generator, is_best = np.random.default_rng(0), np.eye(4)[np.arange(16) % 3]
    is_best[[0, 4, 14], 2] = is_best[9] = 1

    class TieBreaker:
        def predict(self, state, deterministic=False):
            explores = generator.random() < epsilon
            return generator.choice(np.flatnonzero(is_best[int(state)] + explores))

    expected = exact.policy_return("FrozenLake-v1", is_best / is_best.sum(axis=1, keepdims=True))
    with (
        pytest.warns(match="explores even") if epsilon else warnings.catch_warnings(action="error")
    ):
        assert exact.policy_return("FrozenLake-v1", TieBreaker()) == pytest.approx(expected)


@pytest.mark.parametrize("shares", [[0.1, 0.55, 0.3, 0.05], [0.2, 0.3, 0.3, 0.2]])
def test_a_predict_that_draws_unevenly_is_said_to_be_estimated(shares):
    class Soft:
        generator = np.random.default_rng(0)

        def predict(self, state, deterministic=False):
            return self.generator.choice(4, p=shares)

    with pytest.warns(UserWarning, match="draws its actions unevenly"):
        exact.policy_return("FrozenLake-v1", Soft())
