"""Random small MDPs, and slow dense answers to check the solvers against."""

import itertools

import numpy as np

from gym_rlsuite.exact import RESTART, FiniteMDP

REWARDS = {"costs": [-3, -1, -0.5], "losses": [-1, 0, 0], "mixed": [-2, -1, 0, 0, 1]}


def random_mdp(seed, rewards="mixed"):
    """It may have restarts, masks, impossible outcomes, dead ends and loops of any sign."""
    rng = np.random.default_rng(seed)
    n_states, n_actions = rng.integers(1, 5), rng.integers(1, 4)

    def next_state():
        return [RESTART, *range(n_states)][rng.integers(n_states + 1)]

    def outcomes():
        splits = [[1], [1], [0.5, 0.5], [0.25, 0.75], [0, 1]]
        return [
            (p, next_state(), rng.choice(REWARDS[rewards]), rng.random() < 0.2)
            for p in splits[rng.integers(len(splits))]
        ]

    transitions = [[outcomes() for _ in range(n_actions)] for _ in range(n_states)]
    mask = rng.random((n_states, n_actions)) < 0.8
    mask[np.arange(n_states), rng.integers(n_actions, size=n_states)] = True
    start = rng.multinomial(2, np.full(n_states, 1 / n_states)) / 2
    return FiniteMDP.from_transitions(transitions, start, mask)


def dense(mdp):
    """P[s, a, s'] of going on, and the mean reward and chance of success by [s, a]."""
    shape = (mdp.n_states, mdp.n_actions)
    moves, rewards, success = np.zeros((*shape, mdp.n_states)), np.zeros(shape), np.zeros(shape)
    for outcome, p in enumerate(mdp.probability):
        pair = mdp.pair_of(outcome)
        rewards[pair] += p * mdp.reward[outcome]
        if mdp.terminated[outcome]:
            success[pair] += p * mdp.success[outcome]
        elif mdp.next_state[outcome] == RESTART:
            moves[pair] += p * mdp.start
        else:
            moves[pair][mdp.next_state[outcome]] += p
    return moves, rewards, success


def sum_of_powers(matrix, count):
    """I + M + ... + M^(count - 1)."""
    eye = np.eye(len(matrix))
    power = np.linalg.matrix_power(np.block([[matrix, eye], [0 * eye, eye]]), count)
    return power[: len(matrix), len(matrix) :]


def brute_force(mdp, gamma):
    """The best return over all deterministic policies, or None if some never settle."""
    moves, rewards, _ = dense(mdp)
    states, best = np.arange(mdp.n_states), -np.inf
    for actions in itertools.product(*map(np.flatnonzero, mdp.action_mask)):
        earned, matrix = rewards[states, actions], gamma * moves[states, actions]
        early = sum_of_powers(matrix, 12 * 2**12)
        late = np.linalg.matrix_power(matrix, 12 * 2**12) @ early
        lasting = late.max(axis=0) > 1e-6
        if (earned[lasting] > 0).any():
            return None
        is_endless = mdp.start @ late @ earned < -1e-6
        best = max(best, -np.inf if is_endless else mdp.start @ early @ earned)
    return best
