import gymnasium as gym
import numpy as np
import pytest
from scipy.optimize import linprog

from gym_rlsuite import exact
from gym_rlsuite.exact import RESTART, FiniteMDP


def deterministic(moves, start=None):
    """From (next state, reward) by state and action."""
    table = [[[(1, to, reward, False)] for to, reward in actions] for actions in moves]
    return FiniteMDP.from_transitions(table, start)


def random_model(seed):
    """Few outcomes make it periodic or multichain. Also its arrays, with endings as restarts."""
    rng = np.random.default_rng(seed)
    n, n_actions = rng.integers(1, 12), rng.integers(1, 4)
    start = rng.dirichlet(np.ones(n)) if seed % 2 else np.eye(n)[0]
    P, R = np.zeros((n, n_actions, n)), rng.integers(-3, 4, (n, n_actions))
    table = [[[] for _ in range(n_actions)] for _ in range(n)]
    for state, action in np.ndindex(n, n_actions):
        for probability in rng.dirichlet(np.ones(rng.integers(1, 3))):
            to = int(np.clip(state + rng.integers(-1, 3), 0, n - 1))
            to, ends = (state if state % 5 == 4 else to), rng.random() < 0.03
            to = RESTART if rng.random() < 0.03 else to
            table[state][action].append((probability, to, R[state, action], ends))
            P[state, action] += probability * (start if ends or to is RESTART else np.eye(n)[to])
    return FiniteMDP.from_transitions(table, start), P, R, start


def linear_program(P, R, start):
    """The multichain program of Puterman's section 9.3: g >= Pg, and g + h >= r + Ph."""
    n, n_actions, _ = P.shape
    own = np.repeat(np.eye(n), n_actions, axis=0)
    change = P.reshape(-1, n) - own
    constraints = np.block([[change, 0 * own], [-own, change]])
    limits = np.append(np.zeros(R.size), -R.ravel())
    return linprog(np.append(start, np.zeros(n)), constraints, limits, bounds=(None, None)).fun


@pytest.mark.parametrize("seed", range(40))
def test_the_best_gain_matches_a_linear_program(seed):
    mdp, P, R, start = random_model(seed)
    assert exact.optimal_gain(mdp) == pytest.approx(linear_program(P, R, start), abs=1e-7)


@pytest.mark.parametrize("seed", range(40))
def test_a_policys_gain_matches_a_high_power_of_its_chain(seed):
    mdp, P, R, start = random_model(seed)
    policy = np.random.default_rng(seed).dirichlet(np.ones(mdp.n_actions), mdp.n_states)
    moves = np.einsum("sa,san->sn", policy, P) + np.eye(mdp.n_states)  # waiting ends any period
    for _ in range(60):
        moves = moves @ moves
        moves /= moves.sum(axis=1, keepdims=True)
    gain = start @ moves @ (policy * R).sum(axis=1)
    assert exact.policy_gain(mdp, policy) == pytest.approx(gain, abs=1e-9)


@pytest.mark.parametrize(
    ("env_id", "settings", "gain"),
    [
        ("RiverSwim-v0", {}, 0.428622),
        ("RiverSwim-v0", {"n_states": 200}, 3 / 7),
        ("AccessControl-v0", {}, 2.747642),
        ("Gridworld-jumps-v0", {}, 2),  # 10 in every 5 steps, which is periodic
        ("Forest-v0", {}, 4 * 0.81),
        ("Forest-v0", {"n_states": 100_000}, 0.9 / 1.9),  # whose factors must stay sparse
        ("Gridworld-dyna-v0", {}, 1 / 14),
    ],
)
def test_the_courses_best_gains(env_id, settings, gain):
    assert exact.optimal_gain(gym.make(env_id, **settings)) == pytest.approx(gain, abs=1e-6)


def test_a_policy_that_never_leaves_earns_the_small_reward():
    assert exact.policy_gain("RiverSwim-v0", lambda _: 0) == pytest.approx(0.005)


def test_the_gain_is_that_of_the_start_where_states_differ():
    moves = [[(1, 100), (2, -100)], [(1, -1), (1, -2)], [(3, 0), (3, 0)], [(2, 5), (2, 3)]]
    assert exact.optimal_gain(deterministic(moves)) == pytest.approx(2.5)
    assert exact.optimal_gain(deterministic(moves, [0.5, 0.5, 0, 0])) == pytest.approx(0.75)
    assert exact.policy_gain(deterministic(moves), [0, 1, 0, 0]) == pytest.approx(-2)


def rare_switches(p):
    table = [[[(1 - q, s, s, False), (q, 1 - s, s, False)]] for s, q in enumerate([p, 3 * p])]
    return FiniteMDP.from_transitions(table)


def test_rare_moves_count_in_full_or_the_gain_is_refused():
    assert exact.optimal_gain(rare_switches(1e-9)) == pytest.approx(0.25, abs=1e-9)
    with pytest.raises(ValueError, match=r"cannot be proved.*between"):
        exact.optimal_gain(rare_switches(1e-30))
