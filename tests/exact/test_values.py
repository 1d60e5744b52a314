"""A policy's values by row, and scoring at a discount."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from small_mdps import dense, random_mdp

from gym_rlsuite import exact
from gym_rlsuite.exact import FiniteMDP


def river_swim():
    left = [[(1, max(s - 1, 0), 0.005 * (s == 0), False)] for s in range(6)]
    right = [
        [(0.35, s + 1, 0, False), (0.6, s, 0, False), (0.05, s - 1, 0, False)] for s in range(6)
    ]
    right[0], right[5] = [(0.6, 1, 0, False), (0.4, 0, 0, False)], [(0.6, 5, 1, 0), (0.4, 4, 1, 0)]
    return FiniteMDP.from_transitions(list(zip(left, right, strict=True)))


class AlwaysLeft:
    gamma = 0.9

    def predict(self, observation):
        return 0


def test_the_random_policy_has_the_values_of_sutton_and_bartos_figure_4_1():
    def move(cell, down, right):
        target = 4 * min(max(cell // 4 + down, 0), 3) + min(max(cell % 4 + right, 0), 3)
        return [] if cell in (0, 15) else [(1, target, -1, False)]

    ways = (-1, 0), (0, 1), (1, 0), (0, -1)
    mdp = FiniteMDP.from_transitions([[move(s, *way) for way in ways] for s in range(16)], 5)
    uniform = np.full((16, 4), 0.25)
    assert exact.state_values(mdp, uniform)[:4] == pytest.approx([0, -14, -20, -22])
    assert exact.action_values(mdp, uniform)[[11, 7], 2] == pytest.approx([-1, -15])


@pytest.mark.parametrize("seed", range(20))
def test_values_match_a_dense_solve(seed):
    mdp = random_mdp(seed)
    moves, rewards, _ = dense(mdp)
    policy = np.random.default_rng(seed).random(rewards.shape) * mdp.action_mask
    policy /= policy.sum(axis=1, keepdims=True)
    system = np.eye(mdp.n_states) - 0.9 * np.einsum("sa,sat->st", policy, moves)
    values = np.linalg.solve(system, (policy * rewards).sum(axis=1))
    q_values = np.where(mdp.action_mask, rewards + 0.9 * moves @ values, -np.inf)
    assert exact.state_values(mdp, policy, 0.9) == pytest.approx(values)
    assert exact.action_values(mdp, policy, 0.9) == pytest.approx(q_values)


def test_values_are_infinite_only_where_the_policy_never_finishes():
    values = exact.state_values(gym.make("CliffWalking-v1"), lambda _: 2)  # always down
    assert values[[35, 11, 24]].tolist() == [-1, -3, -np.inf]


def test_a_task_that_never_ends_is_scored_at_the_models_own_gamma():
    mdp, model = river_swim(), AlwaysLeft()
    found = exact.evaluate(mdp, model)
    assert found == pytest.approx((0.05, 1.304478, 1.254478, 0), abs=1e-6)
    assert found.gamma == pickle.loads(pickle.dumps(found)).gamma == 0.9
    assert exact.policy_return(mdp, model) == pytest.approx(0.05)
    assert exact.policy_return(mdp, model, 0.5) == pytest.approx(0.01)
    diagnosis = exact.diagnose(mdp, model)
    assert (diagnosis.gamma, diagnosis.visits[0]) == pytest.approx((0.9, 10))
    assert diagnosis.blame.sum() == pytest.approx(found.regret)
    with pytest.raises(ValueError, match="gamma below 1"):
        exact.evaluate(mdp, np.zeros(6))


def test_a_task_that_ends_or_has_a_limit_stays_undiscounted():
    assert exact.evaluate(river_swim(), AlwaysLeft(), time_limit=10).gamma == 1
    assert exact.evaluate("FrozenLake-v1", AlwaysLeft(), time_limit=False).gamma == 1


@pytest.mark.parametrize("time_limit", [False, 50])
def test_a_discount_leaves_the_probability_of_success_alone(time_limit):
    env = gym.make("FrozenLake-v1", is_slippery=False)
    found = exact.evaluate(env, exact.solve(env).policy, gamma=0.5, time_limit=time_limit)
    assert found == pytest.approx((0.5**5, 0.5**5, 0, 1))
