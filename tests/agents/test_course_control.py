"""The textbook's other control methods, against hand-worked updates and identities."""

import gymnasium as gym
import numpy as np
import pytest
from every_agent import Script, small_track
from scipy.special import softmax

from gym_rlsuite import exact
from gym_rlsuite.starts import start_anywhere, start_at
from rlsuite_agents import (
    DifferentialSARSA,
    DynaQ,
    LinearSARSA,
    MonteCarlo,
    PrioritizedSweeping,
    QLearning,
    Reinforce,
)
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.tabular.priority_queue import PriorityQueue


def table(agent, env, **settings):
    return agent("TabularPolicy", env, **{"seed": 0} | settings)


def walk(*rewards):
    """Through the states 1, 2, ..., and the last step ends it."""
    return [(k, float(reward), k == len(rewards), False) for k, reward in enumerate(rewards, 1)]


def pulls(rewards):
    return [(0, float(reward), True, False) for reward in rewards]


def test_ucb_tries_each_action_and_then_takes_the_highest_bound():
    rewards = np.float32(np.random.default_rng(0).normal(size=60))
    env, sums, counts = Script(pulls(rewards), n_actions=3), np.zeros(3), np.zeros(3)
    model = table(QLearning, env, exploration="ucb", ucb_c=1.5, visit_scale=1).learn(60)
    assert sorted(env.actions[:3]) == [0, 1, 2]
    for time, (action, reward) in enumerate(
        [*zip(env.actions, rewards, strict=True), (model.predict(0)[0], 0)], 1
    ):
        if time > 3:
            assert action == np.argmax(sums / counts + 1.5 * np.sqrt(np.log(time) / counts))
        sums[action] += reward
        counts[action] += 1
    assert model.action_probabilities([1], action_masks=[1, 0, 1]).tolist() == [[0.5, 0, 0.5]]
    with pytest.raises(ValueError, match="counts visits"):
        LinearSARSA("LinearPolicy", env, exploration="ucb")


def test_reinforces_step_is_the_gradient_by_finite_differences():
    features, gamma, size = np.array([[1, 0.5], [-0.5, 1], [0.3, 0.8], [1, 1]]), 0.9, 1e-7
    env, theta = Script(walk(1, -2, 4), n_actions=3), np.random.default_rng(0).normal(size=(2, 3))
    settings = {"gamma": gamma, "baseline": False, "features": lambda state: features[state]}
    model = Reinforce("LinearPolicy", env, 2 * size, seed=0, **settings)
    model.weights[:] = theta
    step = (model.learn(episodes=1).weights - theta) / size
    returns_from_the_start = np.cumsum([4 * gamma**2, -2 * gamma, 1])[::-1]

    def objective(weights):
        taken = softmax(features[:3] @ weights, axis=1)[range(3), env.actions]
        return returns_from_the_start @ np.log(taken)

    nudges = 1e-6 * np.eye(6).reshape(6, 2, 3)
    gradient = [(objective(theta + each) - objective(theta - each)) / 2e-6 for each in nudges]
    assert step.ravel() == pytest.approx(gradient, abs=1e-5)


def test_on_a_bandit_reinforce_is_the_gradient_bandit():
    rewards = [4, 6, 3, 5, 9, 1]
    env, preferences = Script(pulls(rewards), n_actions=3), np.zeros(3)
    model = table(Reinforce, env, learning_rate=0.1, visit_scale=1).learn(6)
    for time, (action, reward) in enumerate(zip(env.actions, rewards, strict=True)):
        baseline = np.mean(rewards[: max(time, 1)])
        preferences += 0.1 * (reward - baseline) * (np.eye(3)[action] - softmax(preferences))
    assert model.q_table[0] == pytest.approx(preferences)
    assert model.state_values(0) == pytest.approx(np.mean(rewards))


@pytest.mark.parametrize("ends", [False, True])
def test_differential_sarsa_by_hand_and_through_an_ending(ends):
    env = Script([(1, 2.0, False, False), (3 * ends, 6.0, ends, False)])
    model = table(DifferentialSARSA, env, learning_rate=0.5, average_reward_rate=0.25).learn(2)
    assert (model.q_table[:2, 0].tolist(), model.average_reward) == ([1, 3.25], 2.125)
    assert model.learn(400, reset_num_timesteps=False).average_reward == pytest.approx(4)
    model.gamma = 0.9
    with pytest.raises(ValueError, match="no setting 'gamma'"):
        model.learn(1)


def test_off_policy_monte_carlo_is_the_textbooks_box():
    rewards = np.random.default_rng(1).integers(-9, 10, (40, 3))
    env = Script([step for each in rewards for step in walk(*each)], n_actions=2)
    model = table(MonteCarlo, env, off_policy=True, epsilon=0.4, visit_scale=1, gamma=0.5)
    model.q_table[:] = q = np.tile([0.1, 0.2], (4, 1))
    model.learn(episodes=40)
    totals = np.zeros((4, 2))
    for actions, earned in zip(np.reshape(env.actions, (40, 3)), rewards, strict=True):
        behaviour, total, weight = 0.2 + 0.6 * np.eye(2)[q.argmax(axis=1)], 0, 1
        for state in (2, 1, 0):
            pair, total = (state, actions[state]), earned[state] + 0.5 * total
            totals[pair] += weight
            q[pair] += weight / totals[pair] * (total - q[pair])
            if actions[state] != q[state].argmax():
                break
            weight /= behaviour[pair]
    assert model.q_table == pytest.approx(q)


def test_exploring_starts_make_only_the_first_action_random():
    env = Script(walk(1, 1), n_actions=3)
    model = table(MonteCarlo, env, exploring_starts=True, epsilon=0, learning_rate=0)
    model.q_table[:, 2] = 1
    model.learn(episodes=30)
    assert (set(env.actions[::2]), set(env.actions[1::2])) == ({0, 1, 2}, {2})
    with pytest.warns(UserWarning, match="start_anywhere"):
        table(MonteCarlo, small_track(), exploring_starts=True, epsilon=0).learn(0)


def test_starting_anywhere_changes_no_value():
    lake = exact.model_of(start_anywhere(gym.make("FrozenLake-v1")))
    assert np.flatnonzero(lake.mdp.start == 0).tolist() == [5, 7, 11, 12, 15]
    assert lake.time_limit == 100
    env, anywhere = small_track(), start_anywhere(small_track())
    assert len(env.unwrapped.mdp.decision_states) == np.count_nonzero(anywhere.unwrapped.mdp.start)
    np.testing.assert_allclose(*(exact.solve(each, 0.9).q_values for each in (env, anywhere)))


def test_blackjack_from_one_hand_has_the_books_value():
    env = start_at(gym.make("Blackjack-v1"), (13, 2, True))
    assert env.reset(seed=0)[0] in env.observation_space
    assert exact.policy_return(env, lambda hand: int(hand[0] < 20)) == pytest.approx(
        -0.277204, abs=1e-6
    )
    with pytest.raises(ValueError, match="No state of this env"):
        start_at(env, (13, 2))


@pytest.mark.parametrize(("last_outcome", "expected"), [(False, 3), (True, 7)])
def test_a_model_holds_the_mean_outcome_or_the_last(last_outcome, expected):
    env = Script([(1, 0.0, True, False), (0, 2.0, False, True), (1, 7.0, True, False)])
    model = table(DynaQ, env, learning_rate=1, gamma=0, last_outcome=last_outcome)
    assert model.learn(3).q_table[0, 0] == expected


def test_dyna_q_plus_adds_a_bonus_for_the_time_since_an_action_was_tried():
    env = Script(pulls([5]), n_actions=2)
    model = table(DynaQ, env, learning_rate=1, gamma=0.5, epsilon=0, bonus=0.1, planning_steps=50)
    model.q_table[0, 0] = 1
    # The untried action is guessed to pay 0 and stay, for 0.5 * 5, and has waited 9 steps.
    assert model.learn(9).q_table[0] == pytest.approx([5, 2.5 + 0.1 * 3])


def test_sweeping_carries_a_reward_back_in_order_and_stops_at_the_threshold():
    def swept(**settings):
        model = table(PrioritizedSweeping, Script(walk(0, 0, 0, 8), 5), gamma=0.5, **settings)
        return model.learn(episodes=1).q_table[:4, 0].tolist(), model.n_updates

    assert swept() == ([1, 2, 4, 8], 4)
    assert swept(planning_steps=2) == ([0, 0, 4, 8], 2)
    assert swept(threshold=1.5) == ([0, 2, 4, 8], 3)
    with pytest.raises(ValueError, match="planning_steps must be at least 1"):
        swept(planning_steps=0)


@pytest.mark.parametrize("agent", [MonteCarlo, Reinforce])
def test_an_agent_that_waits_for_returns_says_when_none_will_come(agent):
    with pytest.warns(UserWarning, match="it will learn nothing"):
        table(agent, gym.make("AccessControl-v0")).learn(0)


def test_the_priority_queue_is_a_dict_sorted_by_priority():
    rng, queue, naive = np.random.default_rng(0), PriorityQueue.create(Memory(), 20), {}
    for item, priority, draw in zip(
        rng.integers(20, size=2000), *rng.random((2, 2000)), strict=True
    ):
        if naive and draw < 0.4:
            best = max(naive, key=naive.get)
            assert queue.pop() == best
            del naive[best]
        else:
            queue.push(item, priority)
            naive[item] = max(naive.get(item, 0), priority)
        assert queue.size[0] == len(naive)
