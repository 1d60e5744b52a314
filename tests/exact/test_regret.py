import gymnasium as gym
import numpy as np
import pytest
from small_mdps import dense, random_mdp, sum_of_powers

from gym_rlsuite import exact
from gym_rlsuite.exact import FiniteMDP

LEFT = 3


def noisy_optimum(env, share):
    """The optimal policy as probabilities, with `share` of them spread over all actions."""
    n_actions = env.action_space.n
    return (1 - share) * np.eye(n_actions)[exact.solve(env).policy] + share / n_actions


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("limit", [1, 24, 25, 131, 10_000])
def test_return_and_success_match_matrix_powers(limit, gamma):
    for seed in range(40):
        mdp, rng = random_mdp(seed), np.random.default_rng(seed)
        chances = rng.dirichlet(np.full(mdp.n_actions, 0.15), mdp.n_states)
        if seed % 2:
            chances = np.eye(mdp.n_actions)[chances.argmax(axis=1)]
        moves, rewards, success = (np.einsum("sa,sa...->s...", chances, x) for x in dense(mdp))
        visits = mdp.start @ sum_of_powers(gamma * moves, limit)
        policy = chances if mdp.n_actions > 1 else np.zeros(mdp.n_states, int)
        found = exact.policy_return(mdp, policy, gamma, limit)
        assert found == pytest.approx(visits @ rewards, abs=1e-9 * visits.sum()), seed
        if gamma == 1 and seed < 8:
            found = exact.evaluate(mdp, policy, time_limit=limit).success_probability
            assert found == pytest.approx(visits @ success, abs=1e-8), seed


def test_a_slow_leak_into_a_trap_is_counted_to_the_last_step():
    leak = [(1 - 2e-5, 0, -1, False), (1e-5, 1, -1, False), (1e-5, 0, 9, True)]
    mdp = FiniteMDP.from_transitions([[leak], [[(1, 1, -2, False)]]])
    moves, rewards, _ = dense(mdp)
    expected = sum_of_powers(moves[:, 0], 10**5)[0] @ rewards[:, 0]
    assert exact.policy_return(mdp, [0, 0], 1, 10**5) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Racetrack-L-harsh-v0"])
def test_sampled_episodes_agree(env_id):
    env, rng = gym.make(env_id, max_episode_steps=25), np.random.default_rng(0)
    chances = noisy_optimum(env, 0.1)
    cumulative, sizes = chances.cumsum(axis=1), getattr(env.observation_space, "nvec", None)
    env.reset(seed=0)
    returns = np.zeros(1500)
    for episode in range(len(returns)):
        observation, is_over = env.reset()[0], False
        while not is_over:
            row = observation if sizes is None else np.ravel_multi_index(observation, sizes)
            action = cumulative[row].searchsorted(rng.random())
            observation, reward, terminated, truncated, _ = env.step(action)
            returns[episode] += reward
            is_over = terminated or truncated
    margin = 4 * returns.std() / np.sqrt(len(returns))
    assert exact.policy_return(env, chances) == pytest.approx(returns.mean(), abs=margin)


def test_never_finishing_is_minus_infinity_without_a_limit():
    env = gym.make("CliffWalking-classic-v0")
    assert exact.policy_return(env, lambda _: LEFT, time_limit=False) == -np.inf
    assert exact.policy_return(env, lambda _: LEFT, 0.99, False) == pytest.approx(-100)
    assert exact.evaluate(env, lambda _: LEFT) == pytest.approx((-1000, -13, 987, 0))
    endless = exact.diagnose(env, lambda _: LEFT, time_limit=False)
    assert endless.regret == endless.visits[36] == endless.blame[36] == np.inf
    assert endless.worst_rows().tolist() == [36]


@pytest.mark.parametrize(("back", "expected"), [(0, np.inf), (-0.9, np.inf), (-1.1, -np.inf)])
def test_an_endless_loop_has_the_sign_of_its_lap(back, expected):
    lingering = [(0.5, 0, back / 2, False), (0.5, 1, back / 2, False)]  # two steps on average
    mdp = FiniteMDP.from_transitions([[[(1, 1, 1, False)]], [lingering]])
    assert exact.policy_return(mdp, [0, 0]) == expected


def test_a_return_that_never_settles_is_refused():
    mdp = FiniteMDP.from_transitions([[[(1, 1, 1, False)]], [[(1, 0, -1, False)]]])
    with pytest.raises(ValueError, match="never settle"):
        exact.policy_return(mdp, [0, 0])


@pytest.mark.parametrize("rungs", [2, 6, 12, 100])
def test_a_policy_that_takes_astronomically_long_has_its_steps_counted(rungs):
    top = rungs - 1
    ladder = [[[(0.01, min(s + 1, top), -1, s == top), (0.99, 0, -1, False)]] for s in range(rungs)]
    found = exact.diagnose(FiniteMDP.from_transitions(ladder), np.zeros(rungs))
    visits = 100.0 ** np.arange(rungs, 0, -1)
    assert found.visits == pytest.approx(visits, rel=1e-9)
    assert found.expected_return == pytest.approx(-visits.sum(), rel=1e-9)
    assert (found.regret, found.success_probability) == (0, 1)


def test_a_rare_visit_to_a_huge_reward_counts_within_a_limit():
    route = [[[(0.25, s + 1, 0, False), (0.75, s, 0, True)]] for s in range(30)]
    mdp = FiniteMDP.from_transitions([*route, [[(1, 30, 4.0**30, True)]]])
    assert exact.policy_return(mdp, np.zeros(31), time_limit=100) == pytest.approx(1)


def test_a_huge_reward_elsewhere_hides_no_blame():
    choice = [[(1, 0, 0, True)], [(1, 0, -1e-3, True)]]
    mdp = FiniteMDP.from_transitions([choice, [[(1, 1, -1e9, True)]] * 2])
    assert exact.diagnose(mdp, [1, 0]).blame.tolist() == [1e-3, 0]


@pytest.mark.parametrize("env_id", ["Racetrack-L-harsh-v0", "Taxi-v4", "CliffWalking-v1"])
@pytest.mark.parametrize("time_limit", [True, False])
def test_blame_adds_up_to_the_regret_where_the_limit_does_not_bind(env_id, time_limit):
    env = gym.make(env_id)
    found = exact.diagnose(env, noisy_optimum(env, 0.05), time_limit=time_limit)
    assert found.regret > 0.1
    assert found.blame.sum() == pytest.approx(found.regret)
    assert found.time_limit_regret == 0
    assert (found.action != found.best_action)[found.worst_rows()].all()


def test_a_detour_is_blamed_where_it_begins_and_equal_actions_are_not():
    env = gym.make("CliffWalking-classic-v0")
    up, right, down = 0, 1, 2
    policy = np.full((4, 12), right)
    policy[2:, 0], policy[:, 11] = up, down  # one row further from the edge than need be
    found = exact.diagnose(env, policy.ravel())
    assert found.worst_rows().tolist() == [24]
    assert (found.blame[24], found.action[24], found.best_action[24]) == (2, up, right)
    assert found.visits.sum() == 15
    assert (found.best_action[12:23] == right).all()  # down is as good


def test_what_the_clock_costs_is_shown_apart():
    env = gym.make("FrozenLake-v1")
    found = exact.diagnose(env, exact.solve(env).policy)
    assert not found.blame.any()
    assert found.time_limit_regret == pytest.approx(0.744190 - 0.740165, abs=1e-6)
    assert found.success_probability == pytest.approx(found.expected_return)


def test_no_action_is_blamed_where_all_is_lost():
    stuck, forbidden = [(1, 0, -1, False)], [(1, 0, -1, True)]
    mdp = FiniteMDP.from_transitions([[stuck, forbidden]], action_mask=[[True, False]])
    for action in (0, 1):
        assert exact.diagnose(mdp, [action], time_limit=9).blame.tolist() == [0]
