"""Eligibility traces and n-step returns, against hand-worked numbers and naive twins."""

import numpy as np
import pytest
from every_agent import Script, class_of, constant_epsilon, make, small_track
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv

from rlsuite_agents import SARSA, QLearning
from rlsuite_agents.td.credit import Eligibility, NStep
from rlsuite_agents.td.traces import FAINTEST, Traces

CHAIN = [(1, 0.0, False, False), (2, 0.0, False, False), (3, 1.0, True, False)]


@pytest.mark.parametrize("agent", [SARSA, QLearning])
def test_the_last_reward_reaches_the_traces_before_they_are_cleared(agent):
    model = agent("TabularPolicy", Script(CHAIN), 1.0, gamma=1, trace_decay=0.5).learn(3)
    assert model.q_table[:3, 0].tolist() == [0.25, 0.5, 1]


@pytest.mark.parametrize(("truncated", "values"), [(True, [4, 6]), (False, [2, 2])])
def test_an_n_step_return_stops_at_the_end_of_the_episode(truncated, values):
    env = Script([(1, 1.0, False, False), (2, 2.0, not truncated, truncated)])
    model = QLearning("TabularPolicy", env, 1.0, gamma=0.5, n_steps=3)
    model.q_table[2] = 8
    assert model.learn(2).q_table[:2, 0].tolist() == values


@pytest.mark.parametrize("settings", [{"trace_decay": 0.9}, {"n_steps": 3}])
def test_q_learning_passes_no_credit_through_an_exploratory_action(settings):
    for seed in range(12):
        env = Script([(1, 0.0, False, False), (2, 10.0, True, False)], n_actions=2)
        model = QLearning(
            "TabularPolicy", env, 1.0, gamma=1, seed=seed, **settings, **constant_epsilon(1)
        )
        model.q_table[1] = [1, 0]
        learned = model.learn(2).q_table[0, env.actions[0]]
        assert learned == 1 if env.actions[1] == 1 else learned > 9


def random_episodes(rng):
    steps = [(int(rng.integers(4)), float(rng.integers(-3, 4)), False, False) for _ in range(300)]
    for time in [*rng.choice(299, 8, replace=False), 299]:
        terminated = bool(rng.integers(2))
        steps[time] = (*steps[time][:2], terminated, not terminated)
    return steps


@pytest.mark.parametrize("replacing", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_sparse_traces_match_a_dense_twin(replacing, seed):
    steps = random_episodes(np.random.default_rng(seed))
    model = SARSA(
        "TabularPolicy", Script(steps), 0.1, gamma=0.9, trace_decay=0.4, replacing_traces=replacing
    )
    values, traces, state = np.zeros(4), np.zeros(4), 0
    for after, reward, terminated, truncated in steps:
        traces[state] = 1 if replacing else traces[state] + 1
        values += 0.1 * (reward + 0.9 * values[after] * (not terminated) - values[state]) * traces
        traces *= 0.9 * 0.4 * (not (terminated or truncated))
        traces[traces < FAINTEST] = 0
        state = 0 if terminated or truncated else after
    np.testing.assert_allclose(model.learn(300).q_table[:, 0], values, rtol=1e-10)


@pytest.mark.parametrize("n_steps", [2, 3, 4, 8])
def test_n_step_returns_match_a_naive_twin(n_steps):
    steps = random_episodes(np.random.default_rng(n_steps))
    values, waiting, state = np.zeros(4), [], 0
    for after, reward, terminated, truncated in steps:
        waiting.append((state, reward))
        last_value, ended = values[after] * (not terminated), terminated or truncated
        while len(waiting) > (0 if ended else n_steps - 1):
            target = (
                sum(0.9**k * r for k, (_, r) in enumerate(waiting))
                + 0.9 ** len(waiting) * last_value
            )
            oldest, _ = waiting.pop(0)
            values[oldest] += 0.1 * (target - values[oldest])
        state = 0 if ended else after
    model = QLearning("TabularPolicy", Script(steps), 0.1, gamma=0.9, n_steps=n_steps).learn(300)
    np.testing.assert_allclose(model.q_table[:, 0], values, rtol=1e-10)


def test_only_the_active_traces_are_kept():
    model = SARSA("TabularPolicy", "Racetrack-R-mild-v0", trace_decay=0.5, seed=0).learn(5000)
    assert 0 < model.run_state.memory["trace_counts"][0] <= np.log(FAINTEST) / np.log(0.5 * 0.99)


class ZeroTraces(SARSA):
    def _credit(self):
        shape = (1, *self.q_table.shape)
        return Eligibility(Traces.create(self.run_state.memory, "trace", shape, 0.0, True))


class OneStepReturns(QLearning):
    def _credit(self):
        return NStep(1, self.run_state.memory.array("waiting", (1,), np.int64))


def test_no_trace_decay_one_step_returns_and_no_planning_each_equal_the_plain_rule():
    sarsa, q_learning = (make(name).learn(3000).q_table for name in ("SARSA", "QLearning"))
    for model, plain in [
        (ZeroTraces("TabularPolicy", small_track(), seed=0), sarsa),
        (OneStepReturns("TabularPolicy", small_track(), seed=0), q_learning),
        (make("DynaQ", planning_steps=0), q_learning),
    ]:
        assert np.array_equal(model.learn(3000).q_table, plain)


def test_traces_and_n_steps_together_are_refused():
    with pytest.raises(ValueError, match="only one"):
        make("SARSA", n_steps=2, trace_decay=0.5)


TRACED = ["QLearning", "SARSA", "ExpectedSARSA", "LinearQLearning", "LinearSARSA"]
ALIKE = ["ExpectedSARSA", "LinearSARSA"]  # made of parts that the others test
SPREADS = [{}, {"trace_decay": 0.9}, {"n_steps": 4}]
EVERY_LEARNER = [
    *(
        pytest.param(name, spread, marks=[pytest.mark.slow] * (name in ALIKE))
        for name in TRACED
        for spread in SPREADS
    ),
    *((name, {}) for name in ("DoubleQLearning", "DynaQ", "MonteCarlo", "LinearActorCritic")),
    ("LinearActorCritic", {"trace_decay": 0.9, "critic_trace_decay": 0.9}),
]


@pytest.mark.parametrize("n_envs", [1, 8, 64])
@pytest.mark.parametrize(("name", "settings"), EVERY_LEARNER)
def test_values_stay_between_0_and_1_on_a_lake_and_the_agent_learns(name, settings, n_envs):
    agent, envs = class_of(name), make_vec_env("FrozenLake-v1", n_envs)
    model = agent(*agent.policy_aliases, envs, seed=n_envs, **settings)
    # The textbook's traces, which one env with a given step size gets, overshoot a little.
    slack = (
        0.02 if name.startswith("Linear") and n_envs == 1 and "trace_decay" in settings else 1e-9
    )
    for steps in (1000, 1000, 2000, 4000, 12_000, 180_000):
        model.learn(steps, reset_num_timesteps=False)
        values = model.policy.array("critic" if "Critic" in name else "weights")
        assert -slack <= values.min() <= values.max() <= 1 + slack
    least = 0.03 if "Critic" in name else 0.05  # at random 0.014, with a standard error of 0.004
    assert model.history["return"].iloc[-1000:].mean() > least


def test_two_envs_that_trace_one_pair_average_their_returns():
    def chain(reward):
        return lambda: Script([(1 + (reward > 4), 0.0, False, False), (3, reward, True, False)])

    envs = DummyVecEnv([chain(4.0), chain(8.0)])
    model = SARSA("TabularPolicy", envs, 0.5, gamma=1, trace_decay=1).learn(4)
    assert model.q_table[0, 0] == pytest.approx((0 + 4) / 2 / 2 + 8 / 2)
