"""Prediction, against hand-worked updates, naive forward views and exact values."""

import io

import gymnasium as gym
import numpy as np
import pytest
from every_agent import Script, outcome
from stable_baselines3.common.logger import configure

from gym_rlsuite import exact
from rlsuite_agents import MonteCarloPrediction, QLearning, TDPrediction

# The states 0, 1, 0, 2 and the end, with the rewards 1, 2, 4 and 8.
EPISODE = [
    (1, 1.0, False, False),
    (0, 2.0, False, False),
    (2, 4.0, False, False),
    (3, 8.0, True, False),
]
FEATURES = np.array([[1.0, 0.5], [-0.5, 1.0], [0.3, 0.8], [1.0, 1.0]])
TARGET, BEHAVIOUR = np.tile([0.8, 0.2], (4, 1)), np.tile([0.5, 0.5], (4, 1))


def table(agent, env, **settings):
    return agent("TabularPolicy", env, **{"seed": 0, "gamma": 1} | settings)


def chain():
    """Action 0 tends onwards and action 1 back. State 3 is the end."""
    moves = [
        [[(p, s + 1, s, s == 2), (1 - p, max(s - 1, 0), -1, False)] for p in (0.9, 0.6)]
        for s in range(3)
    ]
    return exact.FiniteEnv(exact.FiniteMDP.from_transitions([*moves, []]))


@pytest.mark.parametrize(
    ("agent", "settings", "expected"),
    [
        (TDPrediction, {}, [3.25, 2.25, 4.5]),
        (TDPrediction, {"n_steps": 2}, [7.25, 4, 4.5]),
        (TDPrediction, {"trace_decay": 1, "traces": "offline"}, [10, 7.5, 4.5]),
        (MonteCarloPrediction, {"first_visit": False}, [10, 7.5, 4.5]),
        (MonteCarloPrediction, {}, [8, 7.5, 4.5]),
    ],
)
def test_one_episode_by_hand(agent, settings, expected):
    model = table(agent, Script(EPISODE), learning_rate=0.5, initial_value=1, **settings)
    assert model.learn(episodes=1).values[:3].tolist() == expected


def lambda_return(rewards, next_values, gamma, decay):
    total = next_values[-1]
    for reward, value in zip(rewards[::-1], next_values[::-1], strict=True):
        total = reward + gamma * ((1 - decay) * value + decay * total)
    return total


@pytest.mark.parametrize("traces", ["true-online", "offline"])
def test_true_online_is_the_online_lambda_return_and_offline_the_offline_one(traces):
    gamma, decay, size, first = 0.9, 0.8, 0.2, np.array([0.5, -1.0])
    x, rewards, by_horizon = FEATURES[[0, 1, 0, 2]], [1, 2, 4, 8], [first]
    for horizon in range(1, 5):
        known = by_horizon if traces == "true-online" else [first] * 4
        values = [known[t] @ x[t + 1] if t < 3 else 0 for t in range(horizon)]
        w = first
        for t in range(horizon):
            target = lambda_return(rewards[t:horizon], values[t:], gamma, decay)
            w = w + size * (target - w @ x[t]) * x[t]
        by_horizon.append(w)
    settings = {"gamma": gamma, "trace_decay": decay, "traces": traces}
    model = TDPrediction(
        "LinearPolicy", Script(EPISODE), 2 * size, features=lambda s: FEATURES[s], **settings
    )
    model.weights[:] = first
    assert model.learn(episodes=1).weights == pytest.approx(by_horizon[-1], abs=1e-12)
    assert model.values == pytest.approx(FEATURES @ by_horizon[-1])


def test_off_policy_updates_are_weighed_by_the_ratios_of_the_actions_played():
    def learned(agent, episodes=1, **settings):
        env = Script(EPISODE, n_actions=2)
        policies = {"target_policy": TARGET, "behaviour_policy": BEHAVIOUR}
        model = table(agent, env, **policies, **settings).learn(episodes=episodes)
        return model.values[1], np.array([1.6, 0.4])[env.actions].reshape(-1, 4)

    value, [ratios] = learned(TDPrediction, learning_rate=0.1, n_steps=3)
    assert value == pytest.approx(0.1 * ratios[1:].prod() * 14)
    value, [ratios] = learned(TDPrediction, learning_rate=0.1, trace_decay=1, traces="accumulating")
    v0 = 0.1 * ratios[0]
    first = 0.1 * ratios[1] * (2 + v0)
    errors = [4 - v0 - first * ratios[0], 8]
    assert value == pytest.approx(first + 0.1 * ratios[1:].cumprod()[1:] @ errors)
    value, ratios = learned(MonteCarloPrediction, 9, importance_sampling="ordinary")
    assert value == pytest.approx(14 * ratios[:, 1:].prod(axis=1).mean())


def test_weighted_sampling_gives_the_weighted_mean_of_the_returns():
    rewards = [3.0, -1.0, 7.0, 2.0, 5.0, 11.0]
    env = Script([(1, reward, True, False) for reward in rewards], n_actions=2)
    model = table(MonteCarloPrediction, env, target_policy=TARGET, behaviour_policy=BEHAVIOUR)
    value = model.learn(6).values[0]
    assert value == pytest.approx(np.average(rewards, weights=TARGET[0, env.actions]))


@pytest.mark.parametrize(
    ("agent", "settings"), [(MonteCarloPrediction, {}), (TDPrediction, {"trace_decay": 0.5})]
)
def test_off_policy_values_converge_to_the_exact_ones(agent, settings):
    true, other = (exact.state_values(chain(), each) for each in (TARGET, BEHAVIOUR))
    assert abs(true - other).max() > 0.3
    for seed in range(3):
        model = table(
            agent, chain(), target_policy=TARGET, behaviour_policy=BEHAVIOUR, seed=seed, **settings
        )
        assert model.learn(2_000_000).values == pytest.approx(true, abs=0.05)


def test_the_error_is_logged_and_tracked_over_the_states_to_act_in(tmp_path):
    policies = {"target_policy": TARGET, "behaviour_policy": BEHAVIOUR}
    model = table(MonteCarloPrediction, chain(), initial_value=5, track_error=True, **policies)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    true, errors = exact.state_values(chain(), TARGET), []
    for _ in range(5):
        model.learn(episodes=1, reset_num_timesteps=False)
        errors.append(np.sqrt(np.mean((model.values - true)[:3] ** 2)))
    assert model.errors == pytest.approx(errors)
    logs = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True)
    assert logs["trainvalue_error"] == pytest.approx(errors)
    assert len(model.learn(episodes=2).errors) == 2


def test_every_form_of_policy_gives_one_run_which_a_file_keeps():
    teacher = QLearning("TabularPolicy", chain())
    teacher.q_table[:] = np.eye(2)[actions := [1, 0, 1, 0]]
    forms = actions, np.eye(2)[actions], lambda state: actions[state], teacher
    first, *others = (
        table(TDPrediction, chain(), target_policy=each, fused=False).learn(50) for each in forms
    )
    assert [outcome(each) for each in others] == [outcome(first)] * 3
    others[-1].save(file := io.BytesIO())
    assert TDPrediction.load(file).predict(np.arange(4))[0].tolist() == actions


def test_a_function_of_continuous_observations_is_followed():
    def policy(observation):
        return int(observation[2] + observation[3] > 0)

    model = TDPrediction("LinearPolicy", gym.make("CartPole-v1"), target_policy=policy, seed=0)
    assert model.learn(episodes=1).num_timesteps > 150  # a random policy lasts about 22


def test_the_uniform_policy_keeps_to_the_masks():
    mdp = exact.FiniteMDP.from_transitions(
        {"s": {"a": [(1, "s", 1, True)]}, "t": {"b": [(1, "s", 9, True)]}}
    )
    model = table(MonteCarloPrediction, exact.FiniteEnv(mdp), fused=False).learn(20)
    assert set(model.history["return"]) == {1}
    assert model.value_error() == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"behaviour_policy": [0, 0, 0, 0]}, "behaviour_policy never takes"),
        ({"target_policy": [0, 1]}, "target_policy is no policy"),
        ({"features": "one-hot"}, "features need"),
        ({"traces": "true-online", "behaviour_policy": BEHAVIOUR}, "takes neither"),
    ],
)
def test_what_cannot_be_learned_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        table(TDPrediction, chain(), fused=False, **settings).learn(10)


def test_a_target_policy_whose_rows_do_not_sum_to_1_is_refused():
    with pytest.raises(ValueError, match="sum to 1"):
        TDPrediction("TabularPolicy", "FrozenLake-v1", target_policy=np.ones((16, 4))).learn(1)


def test_exact_takes_the_target_policy_as_it_is():
    env = gym.make("Gridworld-4x4-v0")
    values = exact.state_values(env, TDPrediction("TabularPolicy", env, gamma=1))
    assert values[:4] == pytest.approx([0, -14, -20, -22])  # Sutton and Barto's Figure 4.1
