import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from small_mdps import REWARDS, brute_force, dense, random_mdp

from gym_rlsuite import exact
from gym_rlsuite.exact import FiniteMDP, timed
from gym_rlsuite.exact.bellman import error_bound, table_of
from gym_rlsuite.exact.planner import Planner


@pytest.mark.parametrize(
    ("env_id", "discounted", "undiscounted", "within_limit"),
    [
        ("FrozenLake-v1", "0.542026", "0.823529", "0.744190"),
        ("CliffWalking-v1", "-12.247898", "-13.000000", "-13.000000"),
        ("Taxi-v4", "6.327464", "7.930000", "7.930000"),
    ],
)
def test_gymnasium_optima(env_id, discounted, undiscounted, within_limit):
    env = gym.make(env_id)
    assert f"{exact.optimal_return(env, 0.99, time_limit=False):.6f}" == discounted
    assert f"{exact.optimal_return(env, time_limit=False):.6f}" == undiscounted
    assert f"{exact.optimal_return(env):.6f}" == within_limit


@pytest.mark.parametrize("gamma", [0, 0.9, 0.999, 1])
@pytest.mark.parametrize("rewards", REWARDS)
def test_optimum_and_its_policy_match_brute_force(rewards, gamma):
    checked = 0
    for seed in range(60 if gamma == 1 else 10):
        mdp = random_mdp(seed, rewards)
        if (best := brute_force(mdp, gamma)) is not None:
            solution, expected = exact.solve(mdp, gamma), pytest.approx(best, 1e-9, 1e-9)
            assert exact.optimal_return(mdp, gamma) == expected, seed
            assert exact.policy_return(mdp, solution.policy, gamma) == expected, seed
            assert solution.q_values.max(axis=1) == pytest.approx(solution.values, abs=1e-9)
            assert mdp.action_mask[np.arange(mdp.n_states), solution.policy].all()
            checked += 1
    assert checked >= 10


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("rewards", REWARDS)
def test_optimum_within_a_limit_matches_dense_backward_induction(rewards, gamma):
    for seed in range(15):
        mdp = random_mdp(seed, rewards)
        moves, reward, _ = dense(mdp)
        values = np.zeros(mdp.n_states)
        for limit in range(1, 301):
            values = np.where(mdp.action_mask, reward + gamma * moves @ values, -np.inf).max(axis=1)
            if limit in (1, 7, 40, 300):
                found = exact.optimal_return(mdp, gamma, limit)
                assert found == pytest.approx(mdp.start @ values, rel=1e-9, abs=1e-9), seed


def test_a_limit_far_above_a_long_steady_route_needs_no_backward_induction(monkeypatch):
    route = [[[(0.8, min(s + 1, 399), -1, s == 399), (0.2, s, -1, False)]] for s in range(400)]
    mdp = FiniteMDP.from_transitions(route)
    always = np.zeros(400, int)
    for limit in (480, 520, 560):  # these do bind
        assert exact.optimal_return(mdp, 1, limit) == pytest.approx(
            exact.policy_return(mdp, always, 1, limit), abs=1e-7
        )
    monkeypatch.setattr(timed, "sweep", None)
    assert exact.optimal_return(mdp, 1, 1000) == pytest.approx(-500)


@pytest.mark.parametrize("size", ["4x4", "8x8"])
def test_tied_actions_give_the_shortest_way_to_the_goal(size):
    env = gym.make("FrozenLake-v1", map_name=size, is_slippery=False)
    shortest = {"4x4": 6, "8x8": 14}[size]
    assert exact.policy_return(env, exact.solve(env).policy, time_limit=shortest) == 1


def test_the_stationary_optimum_on_frozenlake_falls_short_of_watching_the_clock():
    env = gym.make("FrozenLake-v1")
    assert exact.policy_return(env, exact.solve(env).policy) == pytest.approx(0.740165, abs=1e-6)


def test_a_free_loop_cannot_put_off_a_debt():
    wait, borrow, repay = [(1, 0, 0, False)], [(1, 1, 1, False)], [(1, 1, -2, True)]
    mdp = FiniteMDP.from_transitions([[wait, borrow], [repay, repay]])
    assert exact.optimal_return(mdp) == 0
    assert exact.optimal_return(mdp, time_limit=50) == 1


def test_a_prize_is_taken_before_coming_to_rest():
    wait, take, rest = [(1, 0, 0, False)], [(1, 1, 1, False)], [(1, 1, 0, False)]
    mdp = FiniteMDP.from_transitions([[wait, take], [rest, rest]])
    assert exact.policy_return(mdp, exact.solve(mdp).policy) == 1


def test_a_masked_way_out_is_not_taken():
    enter, stuck, forbidden = [(1, 1, 0, False)], [(1, 1, -1, False)], [(1, 1, 0, True)]
    mask = [[True, True], [False, True]]
    mdp = FiniteMDP.from_transitions([[enter, enter], [forbidden, stuck]], action_mask=mask)
    assert exact.solve(mdp).policy[1] == 1


def test_a_loop_that_costs_almost_nothing_is_still_left():
    mdp = FiniteMDP.from_transitions([[[(1, 0, -1e-9, False)], [(1, 0, -1, True)]]])
    assert exact.optimal_return(mdp) == pytest.approx(-1)
    assert exact.solve(mdp).policy.tolist() == [1]


@pytest.mark.parametrize("can_end", [True, False])
def test_a_loop_that_pays_is_refused_and_one_that_loses_is_not(can_end):
    def lap(back):
        there = [[(1, 1, 2, False)], [(1, 1, 0, can_end)]]
        return FiniteMDP.from_transitions([there, [[(1, 0, back, False)]] * 2])

    with pytest.raises(ValueError, match="best return is infinite"):
        exact.optimal_return(lap(-1))
    assert exact.optimal_return(lap(-1), time_limit=10) == 5
    assert exact.optimal_return(lap(-3)) == (0 if can_end else -np.inf)


def test_a_change_is_not_taken_for_an_error_bound():
    assert error_bound(0.1, 0.95, 0.0, np.zeros(1)) == pytest.approx(1.9)


@pytest.mark.parametrize("gamma", [0.95, 1])
def test_the_error_bound_holds_after_every_sweep(gamma):
    planner = Planner(table_of(exact.model_of(gym.make("Racetrack-L-harsh-v0")).mdp), gamma)
    policy = np.empty(planner.n_states, np.int64)
    truth = planner.evaluate(planner.first_policy(planner.optimum))
    for values in (planner.table.values(0), planner.pessimistic_values()):
        for _ in range(40):
            _, bound = planner.sweep(values, policy)
            assert abs(values - truth).max() <= bound + 1e-11
        assert bound < 1e-3


def test_rows_follow_the_observation_and_unreachable_ones_hold_nan():
    env = gym.make("Racetrack-L-mild-v0")
    mdp, solution = env.unwrapped.mdp, exact.solve(env)
    starts = np.ravel_multi_index(mdp.observations[mdp.start > 0].T, env.observation_space.nvec)
    assert solution.values[starts].mean() == pytest.approx(exact.optimal_return(env))
    assert np.isfinite(solution.values).sum() == mdp.n_states < len(solution.values)


def test_a_huge_table_is_refused_but_its_return_is_not():
    one_step = {"probability": [1], "next_state": [0], "reward": [3], "terminated": [True]}
    space = spaces.MultiDiscrete([10**6, 10**6])
    mdp = FiniteMDP(
        [0, 1], **one_step, success=[1], start=[1], observations=[[5, 5]], observation_space=space
    )
    with pytest.raises(ValueError, match="1,000,000,000,000 rows"):
        exact.solve(mdp)
    assert exact.evaluate(mdp, lambda _: 0) == (3, 3, 0, 1)


@pytest.mark.skipif("RLSUITE_TRACKS" not in os.environ, reason="RLSUITE_TRACKS is not set")
def test_course_tracks_give_their_published_values():
    folder = Path(os.environ["RLSUITE_TRACKS"])
    for line in (folder / "expected.tsv").read_text().splitlines()[1:]:
        name, *steps, _ = line.split("\t")
        for crash, expected in zip(("mild", "harsh"), steps, strict=True):
            if expected != "error":
                env = gym.make("Racetrack-v0", track=folder / name, crash=crash)
                assert -exact.optimal_return(env) == pytest.approx(float(expected), abs=1e-5)
    options = {"crash": "harsh", "failure_probability": 0.1, "max_speed": 10}
    env = gym.make("Racetrack-v0", track=folder / "barto-small.track", **options)
    assert -exact.optimal_return(env) == pytest.approx(13.266056, abs=1e-6)
