"""Models on which plain policy iteration goes wrong. `benchmarks/check_exact.py` runs many more."""

import hard_mdps
import numpy as np
import pytest
from scipy import sparse

from gym_rlsuite import exact
from gym_rlsuite.exact import FiniteMDP, decimals, linear
from rlsuite_agents.planning import PolicyIteration, ValueIteration

ONCE_WRONG = [(30, 0.9, 11), (20, 0.95, 16), (30, 0.9, 8)]


def ladder(rungs, prize=0.9, elsewhere=1.0):
    """Take 0.5 on any rung, or climb: one try in ten works, and the others fall to the bottom."""
    climbs = [[(0.1, s + 1, 0, False), (0.9, 0, 0, False)] for s in range(rungs)]
    table = [[[(1, 0, 0.5, True)], climb] for climb in climbs]
    ends = [[[(1, 0, reward, True)]] * 2 for reward in (prize, elsewhere)]
    return FiniteMDP.from_transitions(table + ends)


@pytest.mark.parametrize("seed", range(40))
def test_random_lakes_agree_with_plain_backups(seed):
    hard_mdps.check_lake(*hard_mdps.random_lake(seed, largest=40))


@pytest.mark.parametrize("seed", [*range(120), 550])  # the last has a losing loop beside 4e13
def test_random_mdps_agree_with_fractions(seed):
    hard_mdps.check_against_fractions(*hard_mdps.hard_transitions(seed))


@pytest.mark.parametrize("arguments", ONCE_WRONG)
def test_lakes_with_few_holes_are_crossed_for_certain(arguments):
    env = hard_mdps.lake(*arguments)
    assert hard_mdps.check_lake(env, 1) == pytest.approx(1, abs=1e-10)
    assert exact.diagnose(env, exact.solve(env).policy).regret == 0
    for planner in (ValueIteration, PolicyIteration):
        model = planner("TabularPolicy", env, gamma=1).learn(50_000)
        assert model.converged
        assert exact.policy_return(env, model) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("rungs", [3, 12, 17, 30, 120])
def test_a_gain_too_small_to_see_in_one_step_is_found(rungs):
    mdp = ladder(rungs)
    values, _, policy = exact.solve(mdp)
    assert values[:rungs] == pytest.approx(0.9, abs=1e-10)
    assert policy[:rungs].all()


@pytest.mark.parametrize("planner", [ValueIteration, PolicyIteration])
def test_the_planners_find_that_gain_too(planner):
    model = planner("TabularPolicy", exact.FiniteEnv(ladder(30)), gamma=1).learn(1000)
    assert model.q_table[:30].argmax(axis=1).all()


def test_what_cannot_be_proved_is_refused_with_its_bounds(monkeypatch):
    monkeypatch.setattr(decimals, "DIGITS", (30,))
    with pytest.raises(ValueError, match=r"No exact answer.*state 0 is between 0\.[45]"):
        exact.solve(ladder(40))


def test_two_astronomically_rare_ends_share_the_return_by_their_odds():
    def arm(first, reward, step):
        rungs = range(first, first + 200)
        climbs = [[[(step, s + 1, 0, False), (1 - step, 0, 0, False)]] for s in rungs]
        return [*climbs, [[(1, 0, reward, True)]]]

    fork = [[(0.25, 1, 0, False), (0.75, 202, 0, False)]]
    mdp = FiniteMDP.from_transitions([fork, *arm(1, 8, 0.01), *arm(202, -4, 0.01)])  # 1e-400 each
    assert exact.policy_return(mdp, np.zeros(403)) == pytest.approx(0.25 * 8 - 0.75 * 4)


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("far", [[(1, 1, -1e9, True)], [(1, 1, -1e9, False)], [(1, 1, 1, False)]])
def test_a_state_that_cannot_be_reached_does_not_move_the_optimum(far, gamma):
    leave, wait = [(1, 0, -1e-4, True)], [(1, 0, 0, False)]
    mdp = FiniteMDP.from_transitions([[leave, wait], [far, far]])
    assert exact.optimal_return(mdp, gamma) == 0


def test_shaped_rewards_that_cancel_around_loops_shift_the_values_by_their_potential():
    env = hard_mdps.lake(8, 0.85, 0)
    table, potential = env.unwrapped.P, np.random.default_rng(0).random(64)

    def shaped(state, p, target, reward, ended):
        return p, target, reward + potential[target] * (not ended) - potential[state], ended

    mdp = FiniteMDP.from_transitions(
        [[[shaped(s, *each) for each in table[s][a]] for a in range(4)] for s in range(64)]
    )
    expected = exact.solve(env).values - potential
    assert exact.solve(mdp).values == pytest.approx(expected, abs=1e-9)


def test_a_value_far_below_the_tolerance_still_gets_its_best_action():
    route = [[[(1, s, 0, True)], [(1, max(s - 1, 0), s == 0, s == 0)]] for s in range(300)]
    values, _, policy = exact.solve(FiniteMDP.from_transitions(route), 0.5)
    assert values == pytest.approx(0.5 ** np.arange(300), rel=1e-6, abs=0)
    assert policy.all()


def test_the_gambler_does_not_stake_nothing_for_ever():
    def bet(capital, stake):
        ends = [(0.4, capital + stake), (0.6, capital - stake)]
        return [(p, after, after == 100, False) for p, after in ends]

    table = {c: {stake: bet(c, stake) for stake in range(min(c, 100 - c) + 1)} for c in range(100)}
    mdp = FiniteMDP.from_transitions(table | {0: {}, 100: {}})
    values, _, policy = exact.solve(mdp)
    assert values[[25, 50, 75]] == pytest.approx([0.16, 0.4, 0.64])
    assert policy[1:100].all()


def test_the_last_resort_stops_at_its_limit_of_work(monkeypatch):
    monkeypatch.setattr(decimals, "MOST_WORK", 1000)
    with pytest.raises(ValueError, match=r"1,000 operations.*state \d+ is between 0\.[45]"):
        exact.solve(ladder(40))


def test_ties_on_an_open_lake_are_settled_in_floats(monkeypatch):
    monkeypatch.setattr(decimals, "MOST_WORK", 0)
    env = hard_mdps.lake(100, 0.995, 7, reward_schedule=(10, -5, -0.01), success_rate=0.8)
    assert exact.optimal_return(env) == pytest.approx(7.55623401639, abs=1e-10)


def test_a_time_limit_needs_no_optimum_without_it(monkeypatch):
    monkeypatch.setattr(decimals, "MOST_WORK", 0)
    climbs = [[[(0.1, min(s + 1, 39), -1, s == 39), (0.9, 0, -1, False)]] for s in range(40)]
    mdp = FiniteMDP.from_transitions(climbs)
    assert exact.optimal_return(mdp, time_limit=30) == pytest.approx(-30)


@pytest.mark.parametrize(("gamma", "time_limit"), [(1, 100), (0.99, 100), (0.99, False)])
@pytest.mark.parametrize("rewards", [(1, 0, 0), (0, -100, -1)])
def test_tiny_rewards_scale_the_optimum(gamma, time_limit, rewards):
    def optimum(scale):
        env = hard_mdps.lake(8, 0.9, 0, reward_schedule=[scale * each for each in rewards])
        return exact.optimal_return(env, gamma, time_limit) / scale

    assert optimum(1e-14) == pytest.approx(optimum(1), rel=1e-8)


def test_a_large_random_mdp_is_evaluated_without_factoring(monkeypatch):
    monkeypatch.delattr(linear, "splu")
    rng, n = np.random.default_rng(0), 4000
    places = np.repeat(np.arange(n), 5), rng.integers(n, size=5 * n)
    P = sparse.csr_array((rng.dirichlet(np.ones(5), n).ravel(), places), (n, n))
    R, values, visits = rng.normal(size=n), np.zeros(n), np.zeros(n)
    for _ in range(300):
        values, visits = R + 0.9 * P @ values, np.eye(1, n)[0] + 0.9 * visits @ P
    mdp, policy = FiniteMDP.from_arrays(P, R), np.zeros(n, int)
    assert np.allclose(exact.state_values(mdp, policy, 0.9), values, 0, 1e-10)
    assert np.allclose(exact.diagnose(mdp, policy, gamma=0.9).visits, visits, 1e-9, 0)


def test_a_paying_loop_bears_on_the_blame_only_if_it_can_be_reached():
    good, poor, loop = [(1, 0, 3, True)], [(1, 0, 1, True)], [(1, 1, 1, False)]
    found = exact.diagnose(FiniteMDP.from_transitions([[good, poor], [poor, loop]]), [1, 1])
    assert (found.regret, *found.blame, *found.best_action) == (2, 2, 0, 0, 1)
    with pytest.raises(ValueError, match="infinite"):
        exact.diagnose(
            FiniteMDP.from_transitions([[good, loop], [poor, loop]]), [0, 0], time_limit=5
        )


def test_a_plan_does_not_wait_for_ever_where_waiting_costs_less_than_rounding():
    mdp = FiniteMDP.from_transitions([[[(1, 0, -1e-9, False)], [(1, 0, -1e9, True)]]])
    model = PolicyIteration("TabularPolicy", exact.FiniteEnv(mdp), gamma=1).learn(10)
    assert exact.policy_return(mdp, model) == -1e9


def test_a_small_value_may_inherit_the_error_of_a_larger_one():
    route = [{0: [(1, state + 1, reward, False)]} for state, reward in enumerate([-0.02, -1.3, 0])]
    last = {0: [(1 - 1e-13, 2, 0, False), (1e-13, 3, 1.4, True)], 1: [(1, 2, 0, False)]}
    mdp = FiniteMDP.from_transitions([*route, last, {0: [(1, 4, 2, True)]}])
    assert exact.solve(mdp).values[0] == pytest.approx(0.08, abs=1e-10)
    assert exact.solve(mdp, tolerance=0).values[0] == pytest.approx(0.08, abs=1e-10)
