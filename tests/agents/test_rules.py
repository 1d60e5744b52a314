"""The update rules and exploration, against hand-worked numbers."""

import gymnasium as gym
import numpy as np
import pytest
from every_agent import Script, constant_epsilon, small_track
from stable_baselines3.common.env_util import make_vec_env

from gym_rlsuite import exact
from gym_rlsuite.exact import FiniteEnv, FiniteMDP
from rlsuite_agents import (
    SARSA,
    DoubleQLearning,
    DynaQ,
    ExpectedSARSA,
    LinearQLearning,
    MonteCarlo,
    QLearning,
    TabularAgent,
)

TABULAR = [QLearning, SARSA, ExpectedSARSA, DoubleQLearning, DynaQ, MonteCarlo]


def table(agent, env, **settings):
    return agent("TabularPolicy", env, **{"seed": 0} | settings)


def one_update(agent, terminated=False, seed=0):
    """Q(s, .) = 2, r = 1, Q(s') = [1, 3, 3, -1]. Returns the new Q and the next action."""
    env = Script([(1, 1.0, terminated, False), (2, 0.0, True, False)], n_actions=4)
    model = table(agent, env, learning_rate=0.5, gamma=0.9, seed=seed, **constant_epsilon(0.2))
    model.q_table[:2] = [[2, 2, 2, 2], [1, 3, 3, -1]]
    model.learn(1)
    new_q = model.q_table[0, env.actions[0]]
    model.learn(1, reset_num_timesteps=False)
    return new_q, env.actions[1]


def test_targets_match_the_hand_worked_ones():
    assert one_update(QLearning)[0] == pytest.approx(2.85)
    assert one_update(ExpectedSARSA)[0] == pytest.approx(2.715)
    by_next_action = {action: q for q, action in (one_update(SARSA, seed=s) for s in range(150))}
    assert by_next_action == pytest.approx({0: 1.95, 1: 2.85, 2: 2.85, 3: 1.05})


@pytest.mark.parametrize("agent", [QLearning, SARSA, ExpectedSARSA, MonteCarlo])
def test_a_terminal_state_has_no_value(agent):
    assert one_update(agent, terminated=True)[0] == 1.5


@pytest.mark.parametrize("agent", TABULAR)
@pytest.mark.parametrize("fused", [True, False])
def test_a_time_limit_is_not_an_ending(agent, fused):
    env = gym.wrappers.TimeLimit(FiniteEnv(FiniteMDP.from_transitions([[[(1, 0, 1, False)]]])), 1)
    model = table(agent, env, learning_rate=0.5, gamma=0.9, fused=fused).learn(2000)
    assert model.q_table[0, 0] == pytest.approx(10)


@pytest.mark.parametrize("agent", TABULAR)
def test_an_ending_on_the_last_allowed_step_is_an_ending(agent):
    env = gym.wrappers.TimeLimit(FiniteEnv(FiniteMDP.from_transitions([[[(1, 0, 1, True)]]])), 1)
    model = table(agent, env, learning_rate=0.5, gamma=0.9, fused=True).learn(2000)
    assert model.q_table[0, 0] == pytest.approx(1)


def recorded(model, steps_by_call):
    """Each step's env, observation, action, reward, last observation, terminated and done."""
    steps, before = [], {}

    def note(step, _):
        for env, (info, done) in enumerate(zip(step["infos"], step["dones"], strict=True)):
            after = info.get("terminal_observation", step["new_obs"][env])
            terminated = done and not info["TimeLimit.truncated"]
            action, reward = step["actions"][env], float(step["rewards"][env])
            steps.append((env, before.get(env, 0), action, reward, after, terminated, done))
            before[env] = step["new_obs"][env]
        return True

    for count in steps_by_call:
        model.learn(count, note, reset_num_timesteps=False)
    return steps


def test_sarsa_plays_the_action_in_its_target_in_each_env_and_across_calls():
    env = make_vec_env("FrozenLake-v1", 3, env_kwargs={"max_episode_steps": -1})
    model = table(SARSA, env, learning_rate=0.3, initial_q=0.5, **constant_epsilon(0.5))
    steps = recorded(model, [30] * 20)
    q, pending = np.full((16, 4), 0.5), model.run_state.next_actions(3)
    for time, (env, state, action, reward, after, terminated, _) in enumerate(steps):
        played_next = steps[time + 3][2] if time + 3 < len(steps) else pending[env]
        target = reward + (0 if terminated else 0.99 * q[after, played_next])
        q[state, action] += 0.3 * (target - q[state, action])
    np.testing.assert_allclose(model.q_table, q, rtol=1e-12)


def test_a_pending_action_does_not_carry_over_a_reset():
    env = Script([(1, 0.0, False, False)], n_actions=2)
    model = table(SARSA, env, learning_rate=0.0, **constant_epsilon(0))
    model.q_table[:2] = [[1, 0], [0, 1]]
    model.learn(1).learn(1)
    assert env.actions == [0, 0]


def test_the_default_step_size_falls_with_visits():
    env = Script([(1, reward, True, False) for reward in (3.0, 9.0, 6.0)])
    assert table(QLearning, env).learn(2).q_table[0, 0] == pytest.approx(3 + 50 / 51 * 6)
    env = Script([(1, reward, True, False) for reward in (3.0, 9.0, 0.0)])
    assert table(QLearning, env, visit_scale=1).learn(3).q_table[0, 0] == pytest.approx(4)


def played(q, **settings):
    env = Script([(1, 0.0, True, False)], n_actions=len(q))
    model = table(QLearning, env, learning_rate=0.0, **settings)
    model.q_table[0] = q
    return model.learn(4000), np.bincount(env.actions, minlength=len(q)) / 4000


def test_ties_are_split_in_training_and_settled_when_deterministic():
    model, shares = played([1, 0, 1, 0], **constant_epsilon(0))
    assert shares == pytest.approx([0.5, 0, 0.5, 0], abs=0.03)
    assert shares[1] == shares[3] == 0
    assert {model.predict(0, deterministic=True)[0] for _ in range(20)} == {0}


@pytest.mark.parametrize(
    ("q", "settings", "chances"),
    [
        ([1000, 1001], {"exploration": "softmax"}, [0.26894, 0.73106]),
        ([0, 0.5], {"exploration": "softmax", "temperature": 0.5}, [0.26894, 0.73106]),
        ([1, 3, 3, -1], constant_epsilon(0.2), [0.05, 0.45, 0.45, 0.05]),
        ([1, 2, 3, -1], constant_epsilon(0.4), [0.1, 0.1, 0.7, 0.1]),
    ],
)
def test_training_and_predict_explore_with_the_stated_chances(q, settings, chances):
    model, shares = played(q, **settings)
    predicted = np.bincount(model.predict(np.zeros(4000, int))[0]) / 4000
    assert model.action_probabilities(0)[0] == pytest.approx(chances, abs=1e-5)
    assert shares == pytest.approx(chances, abs=0.025)
    assert predicted == pytest.approx(chances, abs=0.025)


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        (QLearning, {}),
        (ExpectedSARSA, {"exploration": "softmax"}),
        (DynaQ, {}),
        (DoubleQLearning, {}),
    ],
)
def test_on_taxi_no_masked_action_is_played_or_bootstrapped_from(agent, settings):
    taxi = gym.make("Taxi-v4").unwrapped
    masked = ~np.array([taxi.action_mask(state) for state in range(500)], bool)
    tables = []
    for lure, fused in ((0, True), (1e6, False)):
        model = table(agent, "Taxi-v4", fused=fused, **settings)
        model.q_table[masked] = lure
        tables.append(model.learn(3000).q_table[~masked])
        assert not model.visits[masked].any()
        for deterministic in (True, False):
            actions, _ = model.predict(np.arange(500), deterministic=deterministic)
            assert not masked[np.arange(500), actions].any()
    assert np.array_equal(*tables)


def test_masks_may_come_from_a_method():
    env = Script([(1, 0.0, False, False), (2, 0.0, True, False)], n_actions=3)
    env.action_masks = lambda: [True, False, True]
    table(QLearning, env, **constant_epsilon(1)).learn(100)
    assert set(env.actions) == {0, 2}


def test_on_the_cliff_q_learning_takes_the_edge_and_sarsa_keeps_away():
    env = gym.make("CliffWalking-terminal-v0")
    settings = {"learning_rate": 0.1, "gamma": 0.9, **constant_epsilon(0.1)}
    for seed in range(10):
        q_learning, sarsa = (
            table(agent, "CliffWalking-terminal-v0", seed=seed, **settings).learn(100_000)
            for agent in (QLearning, SARSA)
        )
        assert exact.policy_return(env, q_learning) == pytest.approx(38)
        assert 30 <= exact.policy_return(env, sarsa) <= 36.001


@pytest.mark.parametrize("crash", ["mild", "harsh"])
def test_default_q_learning_comes_within_one_percent_on_the_l_track(crash):
    env = gym.make(f"Racetrack-L-{crash}-v0")
    models = (table(QLearning, env.spec.id, seed=seed).learn(5_000_000) for seed in range(3))
    median = np.median([exact.policy_return(env, model) for model in models])
    assert median / exact.optimal_return(env) < 1.01


def test_in_double_q_learning_one_table_picks_and_the_other_values():
    first, second = np.array([[2.0] * 3, [1, 5, 2]]), np.array([[2.0] * 3, [10, 3, 7]])
    outcomes = set()
    for seed in range(10):
        env = Script([(1, 1.0, False, False)], n_states=2, n_actions=3)
        model = table(DoubleQLearning, env, learning_rate=1.0, gamma=0.9, seed=seed)
        model.q_table, gap = (first + second) / 2, model.policy.array("gap")
        gap[:] = (first - second) / 2
        mean, half = model.learn(1).q_table[0, env.actions[0]], gap[0, env.actions[0]]
        outcomes.add((round(mean + half, 9), round(mean - half, 9)))
    assert outcomes == {(3.7, 2), (2, 1.9)}


def test_double_q_learning_avoids_the_maximization_bias():
    """Sutton and Barto's example 6.7, with rewards of -0.1 +- 1 behind the left door."""
    gamble = [(0.5, 2, 0.9, True), (0.5, 2, -1.1, True)]
    start = [[(1, 1, 0, False)], *[[(1, 2, 0, True)]] * 9]
    masks = [[True, True] + [False] * 8, [True] * 10, [True] * 10]
    mdp = FiniteMDP.from_transitions([start, [gamble] * 10, [[(1, 2, 0, True)]] * 10], 0, masks)

    def share_of_left(agent):
        settings = {"learning_rate": 0.1, "gamma": 1, **constant_epsilon(0.1)}
        visits = sum(
            table(agent, FiniteEnv(mdp), seed=s, **settings).learn(150).visits for s in range(60)
        )
        return visits[0, 0] / visits[0].sum()

    assert share_of_left(QLearning) > 0.5
    assert share_of_left(DoubleQLearning) < 0.25


def test_dyna_q_plans_on_every_outcome_of_a_random_env():
    rng = np.random.default_rng(0)

    def outcomes():
        chances, states, rewards = (
            rng.dirichlet([1] * 4),
            rng.integers(5, size=4),
            rng.normal(size=4),
        )
        return list(zip(chances, states, rewards, [False, False, False, True], strict=True))

    env = FiniteEnv(FiniteMDP.from_transitions([[outcomes(), outcomes()] for _ in range(5)]))
    model = table(DynaQ, env, gamma=0.9, planning_steps=40, **constant_epsilon(1))
    errors = model.learn(100_000).q_table - exact.solve(env, 0.9).q_values
    assert abs(errors[model.visits > 0]).max() < 0.05
    assert (model.visits > 0).sum() >= 8


def test_dyna_q_needs_fewer_real_steps_than_q_learning():
    env = gym.make("Racetrack-L-mild-v0")
    dyna = [exact.policy_return(env, table(DynaQ, env, seed=s).learn(200_000)) for s in range(3)]
    plain = [
        exact.policy_return(env, table(QLearning, env, seed=s).learn(400_000)) for s in range(3)
    ]
    assert np.median(dyna) > np.median(plain)


@pytest.mark.parametrize(("first_visit", "value"), [(True, 3.0), (False, (3 + 4 + 4) / 3)])
def test_monte_carlo_averages_the_returns_that_followed(first_visit, value):
    env = Script([(0, 1.0, False, False), (0, 2.0, False, False), (1, 4.0, True, False)])
    model = table(MonteCarlo, env, gamma=0.5, visit_scale=1, first_visit=first_visit).learn(3)
    assert model.q_table[0, 0] == pytest.approx(value)


def test_monte_carlo_keeps_an_episode_longer_than_its_first_buffer():
    env = gym.wrappers.TimeLimit(
        FiniteEnv(FiniteMDP.from_transitions([[[(1, 0, 1, False)]]])), 200_000
    )
    assert table(MonteCarlo, env, gamma=1).learn(200_000).q_table[0, 0] == 200_000


class MyQLearning(TabularAgent):
    def update(self, step):
        target = step.reward + (0 if step.terminated else self.gamma * step.next_q.max())
        error = target - self.q_table[step.state, step.action]
        self.q_table[step.state, step.action] += error * step.step_size


class MySarsa(TabularAgent):
    def update(self, step):
        next_action = step.choose_next()
        target = step.reward + (0 if step.terminated else self.gamma * step.next_q[next_action])
        error = target - self.q_table[step.state, step.action]
        self.q_table[step.state, step.action] += error * step.step_size
        return next_action


@pytest.mark.parametrize(("own", "ours"), [(MyQLearning, QLearning), (MySarsa, SARSA)])
def test_a_users_own_rule_gives_the_bits_of_the_compiled_one(own, ours, tmp_path):
    model = table(own, small_track()).learn(2000)
    assert np.array_equal(model.q_table, table(ours, small_track()).learn(2000).q_table)
    model.counts = np.arange(3)
    model.save(tmp_path / "own")
    loaded = own.load(tmp_path / "own", small_track())
    assert loaded.counts.tolist() == [0, 1, 2]
    for each in (model, loaded):
        each.learn(100, reset_num_timesteps=False)
    assert np.array_equal(model.q_table, loaded.q_table)


def test_observation_and_action_spaces_may_start_anywhere():
    env = Script([(-2, 1.0, False, False), (1, 5.0, True, False)])
    env.observation_space, env.action_space = (
        gym.spaces.Discrete(4, start=-2),
        gym.spaces.Discrete(1, start=7),
    )
    model = table(QLearning, env, gamma=0).learn(2)
    assert model.q_table[:, 0].tolist() == [5, 0, 1, 0]
    assert env.actions == [7, 7]
    assert model.predict(-2)[0] == model.predict(-2, deterministic=True)[0] == 7


@pytest.mark.parametrize("n_envs", [None, 2])
def test_tuple_observations_are_rows_in_c_order(n_envs):
    env = make_vec_env("Blackjack-v1", n_envs) if n_envs else gym.make("Blackjack-v1")
    model = table(MonteCarlo, env, gamma=1).learn(6000)
    assert model.q_table.shape == (32 * 11 * 2, 2)
    assert model.q_table.reshape(32, 11, 2, 2)[20, 10, 0, 0] > 0.2
    assert model.predict((20, 10, 0), deterministic=True)[0] == 0
    batch = (np.array([20, 20]), np.array([10, 10]), np.array([0, 0]))
    assert model.predict(batch, deterministic=True)[0].tolist() == [0, 0]


def test_a_table_serves_the_maze_whose_box_holds_finitely_many_states(tmp_path):
    env = gym.make("Maze-v0", reward="steps")
    table(QLearning, env, gamma=1, fused=True).learn(1_000_000).save(tmp_path / "maze")
    model = QLearning.load(tmp_path / "maze")
    assert exact.policy_return(env, model) == pytest.approx(exact.optimal_return(env))


def test_unsupported_spaces_are_refused_with_the_way_out():
    with pytest.raises(ValueError, match="LinearPolicy"):
        table(QLearning, "CartPole-v1")
    with pytest.raises(ValueError, match="Discrete actions"):
        LinearQLearning("LinearPolicy", "Pendulum-v1")
    env = Script([])
    env.observation_space = gym.spaces.MultiDiscrete([1000] * 4)
    with pytest.raises(ValueError, match="1,000,000,000,000 states"):
        table(QLearning, env)


def test_an_observation_outside_the_space_is_refused():
    model = table(QLearning, Script([(9, 0.0, False, False)]))
    with pytest.raises(ValueError, match="9 is outside"):
        model.learn(1)
    for observation in (-1, [0, 4], 0.5):
        with pytest.raises(ValueError, match="outside"):
            model.predict(observation)
