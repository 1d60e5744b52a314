import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from small_mdps import REWARDS, brute_force, random_mdp
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure

from gym_rlsuite import exact
from rlsuite_agents.planning import PolicyIteration, ValueIteration

each_planner = pytest.mark.parametrize("planner", [ValueIteration, PolicyIteration])
TRACK = "Racetrack-L-harsh-v0"


class Watcher(BaseCallback):
    def __init__(self, stop_at=None):
        super().__init__()
        self.stop_at, self.tables, self.bounds = stop_at, [], []

    def _on_step(self):
        self.tables.append(self.model.q_table.copy())
        self.bounds.append(self.model.error_bound)
        return self.n_calls != self.stop_at


@each_planner
@pytest.mark.parametrize("gamma", [0.99, 1])
@pytest.mark.parametrize(
    "env_id", [TRACK, "CliffWalking-terminal-v0", "Maze-v0", "FrozenLake-v1", "Taxi-v4"]
)
def test_learn_returns_at_convergence_with_the_optimal_policy(planner, env_id, gamma):
    env = gym.make(env_id)
    model = planner("TabularPolicy", env, gamma=gamma, fused=True).learn(10**6)
    assert model.converged
    assert model.num_timesteps < 2000
    best = exact.optimal_return(env, gamma, time_limit=False)
    assert exact.policy_return(env, model, gamma, time_limit=False) == pytest.approx(best)
    rows = exact.model_of(env).mdp.rows
    np.testing.assert_allclose(model.q_table[rows], exact.solve(env, gamma).q_values[rows], 0, 2e-9)


@each_planner
@pytest.mark.parametrize("rewards", REWARDS)
def test_undiscounted_plans_match_brute_force(planner, rewards):
    for seed in range(100, 125):
        mdp = random_mdp(seed, rewards)
        if (best := brute_force(mdp, 1)) is not None:
            model = planner("TabularPolicy", exact.FiniteEnv(mdp), gamma=1).learn(10_000)
            assert model.converged, seed
            assert exact.policy_return(mdp, model) == pytest.approx(best), seed


@each_planner
def test_predict_reaches_the_goal_although_every_safe_action_ties(planner):
    env = gym.make("FrozenLake-v1", is_slippery=False)
    model = planner("TabularPolicy", env, gamma=1).learn(100)
    observation, _ = env.reset(seed=0)
    for _ in range(6):
        observation, reward, *_ = env.step(model.predict(observation)[0])
    assert reward == 1


@each_planner
def test_no_masked_action_is_played_or_bootstrapped_from(planner):
    onward, cheat, honest = [(1, 1, 0, False)], [(1, 1, 9, True)], [(1, 1, 1, True)]
    mask = [[True, True], [False, True]]
    mdp = exact.FiniteMDP.from_transitions([[onward, onward], [cheat, honest]], 0, mask)
    model = planner("TabularPolicy", exact.FiniteEnv(mdp), gamma=0.5).learn(10)
    assert model.q_table.tolist() == [[0.5, 0.5], [-np.inf, 1]]
    assert model.predict(1)[0] == 1


@each_planner
@pytest.mark.parametrize(("env_id", "gamma"), [(TRACK, 0.95), (TRACK, 1), ("FrozenLake-v1", 1)])
def test_callbacks_see_each_sweep_and_a_bound_that_holds(planner, env_id, gamma):
    env, watcher = gym.make(env_id), Watcher()
    model = planner("TabularPolicy", env, gamma=gamma, tolerance=1e-2).learn(1000, watcher)
    assert watcher.n_calls == model.num_timesteps > 1
    truth = exact.solve(env, gamma).q_values
    for table, bound in zip(watcher.tables, watcher.bounds, strict=True):
        assert np.nanmax(abs(table - truth)) <= bound + 1e-9
    assert watcher.bounds[-1] <= 1e-2 < watcher.bounds[-2]


def test_the_threshold_stops_on_the_change_and_the_log_holds_the_curve(tmp_path):
    model = ValueIteration("TabularPolicy", TRACK, gamma=0.95, threshold=0.1)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(1000).logger.close()
    log = pd.read_csv(tmp_path / "progress.csv")
    assert log["time/total_timesteps"].tolist() == list(range(1, model.num_timesteps + 1))
    assert log["train/residual"].iloc[-1] < 0.1 <= log["train/residual"].iloc[-2]
    assert log["train/error_bound"].iloc[-1] > 0.1


@each_planner
@pytest.mark.parametrize(("env_id", "gamma"), [(TRACK, 0.9), ("Maze-v0", 0.9), ("Taxi-v4", 1)])
def test_a_run_that_is_stopped_saved_and_loaded_equals_an_unbroken_one(
    tmp_path, planner, env_id, gamma
):
    whole = planner("TabularPolicy", env_id, gamma=gamma).learn(4)
    first = planner("TabularPolicy", env_id, gamma=gamma).learn(4, Watcher(stop_at=1))
    first.save(tmp_path / "model")
    assert np.array_equal(planner.load(tmp_path / "model").q_table, first.q_table)
    second = planner.load(tmp_path / "model", gym.make(env_id)).learn(3, reset_num_timesteps=False)
    assert (second.num_timesteps, second.residual) == (whole.num_timesteps, whole.residual)
    assert np.array_equal(second.q_table, whole.q_table)


@each_planner
def test_another_env_or_discount_is_planned_afresh(planner):
    model = planner("TabularPolicy", "FrozenLake-v1").learn(10_000)
    model.set_env(gym.make("FrozenLake-v1", is_slippery=False))
    assert model.learn(100).q_table[0].max() == pytest.approx(0.99**5)
    model.gamma = 0.5
    assert model.learn(100).q_table[0].max() == pytest.approx(0.5**5)


@each_planner
def test_bad_input_is_refused_at_once(planner):
    with pytest.raises(ValueError, match="No exact model: CartPoleEnv"):
        planner("TabularPolicy", "CartPole-v1")
    with pytest.raises(ValueError, match="tolerance"):
        planner("TabularPolicy", TRACK, tolerance=-1)


@each_planner
def test_an_env_or_discount_changed_in_a_callback_is_planned_for(planner):
    def change(*_):
        if model.num_timesteps == 1:
            model.gamma = 0.5
            model.set_env(gym.make("FrozenLake-v1", is_slippery=False))
        return True

    model = planner("TabularPolicy", "FrozenLake-v1")
    assert model.learn(10_000, change).q_table[0].max() == pytest.approx(0.5**5)


@each_planner
def test_an_edited_table_is_refused_and_a_cleared_one_planned_afresh(planner):
    model = planner("TabularPolicy", "FrozenLake-v1").learn(10_000)
    best = model.q_table.copy()
    model.q_table[0] = 9
    with pytest.raises(ValueError, match="edits to q_table"):
        model.learn(1)
    model.q_table[:] = 0
    np.testing.assert_allclose(model.learn(10_000).q_table, best)


def corridor():
    """Action 1 goes right and action 0 stays, each at -1. Leaving state 2 pays 10."""
    moves = [[[(1, s, -1, False)], [(1, s + 1, 10 if s == 2 else -1, s == 2)]] for s in range(3)]
    return exact.FiniteEnv(exact.FiniteMDP.from_transitions([*moves, []]))


@pytest.mark.parametrize(("gamma", "expected"), [(0.5, [-1.5, 4, 10, 0]), (1, [-2, 9, 10, 0])])
def test_synchronous_sweeps_give_the_best_return_within_that_many_steps(gamma, expected, tmp_path):
    model = ValueIteration("TabularPolicy", corridor(), gamma=gamma, in_place=False).learn(2)
    model.save(tmp_path / "model")
    for each in (model, ValueIteration.load(tmp_path / "model")):
        assert each.values.tolist() == each.state_values(np.arange(4)).tolist() == expected
    assert model.learn(99).values == pytest.approx(exact.solve(corridor(), gamma).values)


def test_policy_iteration_shows_each_policy_from_the_given_one():
    model = PolicyIteration("TabularPolicy", corridor(), gamma=0.5, initial_policy=lambda _: 0)
    assert model.learn(1).values.tolist() == pytest.approx([-2, -2, -2, 0])
    policies = [each[:3].tolist() for each in model.learn(99).policies]
    assert policies == [[0, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]]
    with pytest.raises(ValueError, match="one action for each state"):
        PolicyIteration("TabularPolicy", corridor(), initial_policy=np.full((4, 2), 0.5))
