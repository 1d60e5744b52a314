import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from gym_rlsuite import exact


def values(env_id, gamma=1.0, **settings):
    return exact.solve(gym.make(env_id, **settings), gamma).values


def test_the_short_walk_is_worth_a_sixth_for_each_state():
    assert values("RandomWalk-v0") == pytest.approx([0, 1 / 6, 2 / 6, 3 / 6, 4 / 6, 5 / 6, 0])
    assert gym.make("RandomWalk-v0").reset()[0] == 3


def test_the_books_longer_walks_pay_minus_one_on_the_left():
    assert values("RandomWalk-v0", n_states=19)[1:-1] == pytest.approx(np.arange(-9, 10) / 10)
    assert values("RandomWalk-v0", n_states=19, left_reward=0)[10] == pytest.approx(0.5)


def test_the_1000_state_walk_matches_a_dense_solve():
    moves, rewards = np.zeros((1000, 1000)), np.zeros(1000)
    for state in range(1000):
        moves[state, max(state - 100, 0) : state + 101] = 1 / 200
        moves[state, state] = 0
        rewards[state] = (max(state + 101 - 1000, 0) - max(100 - state, 0)) / 200
    expected = np.linalg.solve(np.eye(1000) - moves, rewards)
    assert values("RandomWalk-v0", n_states=1000)[1:-1] == pytest.approx(expected)
    assert gym.make("RandomWalk-v0", n_states=1000).reset()[0] == 500


def test_the_gambler_does_as_well_as_bold_play():
    assert values("Gambler-v0")[[0, 25, 50, 75, 100]] == pytest.approx([0, 0.16, 0.4, 0.64, 0])
    assert np.flatnonzero(exact.model_of("Gambler-v0").mdp.start).tolist() == [*range(1, 100)]


@pytest.mark.parametrize(("stake", "after"), [(0, 71), (7, 77), (30, 100), (50, 100)])
def test_a_masked_stake_counts_as_the_nearest_allowed(stake, after):
    env = gym.make("Gambler-v0", heads_probability=1).unwrapped
    env.reset(seed=0)
    env.state[0] = 70
    assert np.flatnonzero(env.action_masks()).tolist() == [*range(1, 31)]
    assert env.step(stake)[:3] == (after, after == 100, after == 100)


def test_car_rental_has_the_books_values():
    assert values("CarRental-v0", 0.9)[[0, -1]] == pytest.approx([421.414, 636.990], abs=1e-3)


@pytest.mark.parametrize(("cars", "moved", "cost"), [((4, 1), 2, 2 + 4), ((3, 4), -2, 4 + 4)])
def test_a_day_of_car_rental_matches_drawn_requests_and_returns(cars, moved, cost):
    mdp = gym.make("CarRental-v0", max_cars=4, free_moves=1, parking_cost=4).unwrapped.mdp
    rng, n = np.random.default_rng(0), 200_000
    morning = np.minimum(np.add(cars, (-moved, moved)), 4)
    rented = np.minimum(rng.poisson((3, 4), (n, 2)), morning)
    evening = np.minimum(morning - rented + rng.poisson((3, 2), (n, 2)), 4) @ [5, 1]
    pair = (5 * cars[0] + cars[1]) * 11 + 5 + moved
    outcomes = slice(mdp.offsets[pair], mdp.offsets[pair + 1])
    assert mdp.probability[outcomes] == pytest.approx(np.bincount(evening) / n, abs=0.004)
    earned = np.bincount(evening, 10 * rented.sum(axis=1) - cost) / n
    assert (mdp.probability * mdp.reward)[outcomes] == pytest.approx(earned, abs=0.1)


def test_the_forest_has_the_toolboxs_values_at_any_size():
    assert values("Forest-v0", 0.9) == pytest.approx([26.244, 29.484, 33.484])
    # Far from the oldest state it is best to cut at age 1: v0 = 0.81 v1 + 0.09 v0, v1 = 1 + 0.9 v0.
    assert values("Forest-v0", 0.9, n_states=100_000)[0] == pytest.approx(0.81 / (0.91 - 0.729))


def test_river_swim_is_worth_swimming():
    assert exact.optimal_return("RiverSwim-v0", 0.9) == pytest.approx(1.304478, abs=1e-6)
    assert exact.policy_return("RiverSwim-v0", np.zeros(6), 0.9) == pytest.approx(0.05)


def test_a_customer_takes_a_server_while_one_is_free():
    env = gym.make("AccessControl-v0", n_servers=2, free_probability=0)
    (priority, free), _ = env.reset(seed=0)
    assert free == 2
    for action, is_served, left in [(1, True, 1), (0, False, 1), (1, True, 0), (1, False, 0)]:
        payment = is_served * 2**priority
        (priority, free), reward, *_ = env.step(action)
        assert (reward, free) == (payment, left)


@pytest.mark.parametrize("right", [0.05, 0.3, 0.585786, 0.95])
def test_the_short_corridor_follows_its_closed_form(right):
    earned = exact.policy_return("ShortCorridor-v0", [[1 - right, right]], time_limit=False)
    assert earned == pytest.approx(-2 * (2 - right) / (right * (1 - right)))


def test_the_short_corridor_needs_a_stochastic_policy():
    best = [[0.414214, 0.585786]]
    assert exact.policy_return("ShortCorridor-v0", best) == pytest.approx(-11.656854)
    assert [exact.policy_return("ShortCorridor-v0", [action]) for action in (0, 1)] == [-1000] * 2
    for answer in (exact.optimal_return, exact.solve):  # with sight, 3 steps would do
        with pytest.raises(exact.HiddenState):
            answer("ShortCorridor-v0")


def pulls(env, arm, count):
    results = []
    for _ in range(count):
        env.reset()
        results.append(env.step(arm))
    return np.array([each[1] for each in results]), results[-1]


def test_the_best_of_ten_arms_averages_1_539():
    best = [gym.make("Bandit-v0", bandit_seed=n).unwrapped.arm_means.max() for n in range(2000)]
    assert np.mean(best) == pytest.approx(1.53875, abs=3 * stats.sem(best))


def test_a_pull_is_an_episode_with_a_normal_reward():
    env = gym.make("Bandit-v0", bandit_seed=3, mean=4, noise=2)
    env.reset(seed=0)
    means = env.unwrapped.arm_means
    for arm in (means.argmax(), means.argmin()):
        rewards, last = pulls(env, arm, 2000)
        assert stats.kstest(rewards, "norm", (means[arm], 2)).pvalue > 0.01
        assert last[2:] == (True, False, {"is_success": arm == means.argmax()})
    assert exact.solve(env).q_values[0] == pytest.approx(means)
    assert exact.evaluate(env, np.full((1, 10), 0.1))[:4] == pytest.approx(
        (means.mean(), means.max(), means.max() - means.mean(), 0.1)
    )


def test_without_a_bandit_seed_each_seeded_reset_draws_the_arms():
    env, arms = gym.make("Bandit-v0", bandit_seed=None, n_arms=1000, mean=4, spread=2), []
    for seed in (0, None, 1, 0):
        env.reset(seed=seed)
        arms.append(env.unwrapped.arm_means)
    assert [np.array_equal(each, arms[0]) for each in arms] == [True, True, False, True]
    assert stats.kstest(arms[0], "norm", (4, 2)).pvalue > 0.01
    assert not exact.has_model(env)


def test_a_pull_is_a_success_if_its_arm_is_the_best_after_the_drift_so_far():
    env = gym.make("Bandit-v0", n_arms=3, spread=0.1, drift=1)
    env.reset(seed=0)
    for arm in [0, 1, 2] * 10:
        best = env.unwrapped.arm_means.argmax()
        assert env.step(arm)[4]["is_success"] == (arm == best)
        env.reset()


def test_drifting_arms_walk_on_across_episodes_and_have_no_exact_answer():
    env = gym.make("Bandit-v0", n_arms=1000, spread=0, drift=0.01)
    env.reset(seed=0)
    pulls(env, 0, 100)
    assert stats.kstest(env.unwrapped.arm_means, "norm", (0, 0.1)).pvalue > 0.01
    env.reset(seed=0)
    assert not env.unwrapped.arm_means.any()
    with pytest.raises(ValueError, match="no drift"):
        exact.solve(env)


@pytest.mark.parametrize(
    ("env_id", "settings", "message"),
    [
        ("RandomWalk-v0", {"n_states": 0}, "n_states must be"),
        ("RandomWalk-v0", {"n_states": 10**6, "max_step": 10**6}, "max_step must be"),
        ("Gambler-v0", {"heads_probability": 40}, "heads_probability must be"),
        ("CarRental-v0", {"requests": 3}, "for each of the two lots"),
        ("CarRental-v0", {"returns": (3, -2)}, "returns must be"),
        ("Forest-v0", {"n_states": 1}, "n_states must be"),
        ("Bandit-v0", {"bandit_seed": -1}, "bandit_seed must be"),
        ("Bandit-v0", {"drift": -0.1}, "drift must be"),
    ],
)
def test_bad_arguments_are_named(env_id, settings, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_id, **settings)
