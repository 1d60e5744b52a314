"""Seeded lakes and MDPs that are hard to solve, and checks that share no code with the solver."""

import itertools
import math
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse

from gym_rlsuite import exact

SCHEDULES = [(1, 0, 0), (1, 0, 0), (1, -1, 0), (10, -5, -0.01), (0, -1, 0), (0, -100, -1)]


def lake(size, frozen, seed, **options):
    desc = generate_random_map(size, frozen, seed)
    return gym.make("FrozenLake-v1", desc=desc, max_episode_steps=-1, **options)


def random_lake(seed, largest=100):
    """An env and a discount. Sizes are spread evenly on a log scale."""
    rng = np.random.default_rng(seed)
    size, frozen = round(4 * (largest / 4) ** rng.random()), rng.uniform(0.7, 0.98)
    options = {"is_slippery": rng.random() < 0.8, "reward_schedule": SCHEDULES[rng.integers(6)]}
    return lake(size, frozen, seed, **options), rng.choice([1, 1, 1, 0.9999, 0.99, 0.9])


def check_lake(env, gamma, sweeps=1000):
    """Plain backups on Gymnasium's `P` must leave the answer alone, and close in on it."""
    table = env.unwrapped.P
    rows = [(4 * s + a, *outcome) for s in table for a in range(4) for outcome in table[s][a]]
    pair, p, target, reward, ended = np.array(rows, float).T
    pair, target = pair.astype(int), target.astype(int)
    moves = sparse.csr_array(
        (gamma * p * (1 - ended), (pair, target)), (4 * len(table), len(table))
    )
    rewards = np.bincount(pair, p * reward)

    def backup(values):
        return np.maximum.reduce([*(rewards + moves @ values).reshape(-1, 4).T])

    values, _, policy = exact.solve(env, gamma)
    close = {"rel": 1e-9, "abs": 1e-9}
    assert np.allclose(backup(values), values, 1e-9, 1e-9)
    assert np.allclose(exact.state_values(env, policy, gamma), values, 1e-9, 1e-9)
    assert exact.optimal_return(env, gamma) == pytest.approx(values[0], **close)
    below, above = np.full(len(table), -1e5), np.full(len(table), max(reward.max(), 0))
    for _ in range(sweeps):
        below, above = backup(below), backup(above)
    assert (below - 1e-8 <= values).all()
    assert (values <= above + 1e-8).all()
    return values[0]


def hard_transitions(seed):
    """A small table and a discount, with idle loops, rare exits and rewards of both signs.

    Probabilities are binary fractions, so that floats hold them exactly.
    """
    rng = np.random.default_rng(seed)
    n_states, n_actions = rng.integers(2, 6), rng.integers(2, 4)
    rewards = [[0, 0, 0, -1], [0, 0, 0, 0, 1, -1, -2], [0], [-1, -2, 1]][rng.integers(4)]

    def outcome(p, chance_of_end):
        ended = rng.random() < chance_of_end
        reward = rng.integers(-3, 6) if ended else rng.choice(rewards)
        return p, int(rng.integers(n_states)), float(reward), ended

    def outcomes():
        rare = 2.0 ** -rng.choice([10, 30, 45])
        usual = [[1], [0.5, 0.5], [0.25, 0.75]][rng.integers(3)]
        if rng.random() < 0.5:
            return [outcome(p, 0.15) for p in usual]
        return [outcome(1 - rare, 0.05), *(outcome(rare * p, 0.4) for p in usual)]

    table = [[outcomes() for _ in range(n_actions)] for _ in range(n_states)]
    return table, rng.choice([1, 1, 1, 1 - 2.0**-20, 0.875])


def solve_fractions(moves, rewards, states):
    """V = r + P V on `states`, with V = 0 elsewhere, by Gauss-Jordan elimination."""
    rows = [[(s == t) - moves[s][t] for t in states] + [rewards[s]] for s in states]
    for i in range(len(rows)):
        pivot = rows[i] = [x / rows[i][i] for x in rows[i]]
        for j, row in enumerate(rows):
            if j != i:
                rows[j] = [x - row[i] * y for x, y in zip(row, pivot, strict=True)]
    return {s: row[-1] for s, row in zip(states, rows, strict=True)}


def fraction_values(table, gamma, actions):
    """A policy's values: infinite near a loop with rewards, and negative unless it gains."""
    states = range(len(table))
    moves, rewards = [[Fraction(0) for _ in states] for _ in states], [Fraction(0) for _ in states]
    for s in states:
        for p, target, reward, ended in table[s][actions[s]]:
            moves[s][target] += Fraction(gamma) * Fraction(p) * (not ended)
            rewards[s] += Fraction(p) * Fraction(reward)
    reach = [{s} for s in states]
    for _ in states:
        reach = [seen | {t for s in seen for t in states if moves[s][t]} for seen in reach]
    looping = {s for s in states if all(s in reach[t] and sum(moves[t]) == 1 for t in reach[s])}
    endless = {}
    for s in looping:
        if any(rewards[t] for t in reach[s]):
            back = solve_fractions(moves, rewards, sorted(reach[s] - {s}))
            lap = rewards[s] + sum(moves[s][t] * value for t, value in back.items())
            endless[s] = math.inf if lap > 0 else -math.inf
    finite = solve_fractions(moves, rewards, [s for s in states if s not in looping])
    return [
        max((endless[t] for t in reach[s] if t in endless), default=float(finite.get(s, 0)))
        for s in states
    ]


def check_against_fractions(table, gamma):
    """Compare with the best of all deterministic policies. Returns whether that is bounded."""
    policies = itertools.product(range(len(table[0])), repeat=len(table))
    best = np.max([fraction_values(table, gamma, actions) for actions in policies], axis=0)
    mdp = exact.FiniteMDP.from_transitions(table)
    if best.max() == math.inf:
        with pytest.raises(ValueError, match="infinite"):
            exact.solve(mdp, gamma)
        return False
    values, _, policy = exact.solve(mdp, gamma)
    assert values == pytest.approx(best, rel=1e-9, abs=1e-9)
    assert fraction_values(table, gamma, policy) == pytest.approx(best, rel=1e-9, abs=1e-9)
    assert exact.optimal_return(mdp, gamma) == pytest.approx(best[0], rel=1e-9, abs=1e-9)
    first = [0] * len(table)
    if np.isfinite(earned := fraction_values(table, gamma, first)).all():
        assert exact.state_values(mdp, first, gamma) == pytest.approx(earned, rel=1e-9, abs=1e-9)
    return True
