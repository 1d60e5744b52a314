import itertools
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

from gym_rlsuite import exact
from gym_rlsuite.cliff.env import CliffEnv
from gym_rlsuite.dynamics import RESTART

UP, RIGHT, DOWN, LEFT = range(4)
ROWS = ["S.#..", ".C.C.", "S...F", "#CC.."]


def outcomes_of(mdp, state, action):
    pair = state * 4 + action
    return sorted(
        (mdp.next_state[k], mdp.reward[k], mdp.terminated[k], round(mdp.probability[k], 9))
        for k in range(mdp.offsets[pair], mdp.offsets[pair + 1])
    )


def naive_outcomes(rules, slip, x, y, action):
    outcomes = Counter()
    for turn, chance in [(0, 1 - slip), (1, slip / 2), (3, slip / 2)]:
        dx, dy = [(0, -1), (1, 0), (0, 1), (-1, 0)][(action + turn) % 4]
        if not (0 <= x + dx < 5 and 0 <= y + dy < 4) or ROWS[y + dy][x + dx] == "#":
            dx = dy = 0
        cell, is_terminal = 5 * (y + dy) + x + dx, rules == "terminal"
        special = {
            "C": (cell if is_terminal else RESTART, -100, is_terminal),
            "F": (cell, 50 if is_terminal else -1, True),
        }
        outcomes[special.get(ROWS[y + dy][x + dx], (cell, -1, False))] += chance
    return sorted((*outcome, round(chance, 9)) for outcome, chance in (+outcomes).items())


@pytest.mark.parametrize("rules", ["terminal", "classic"])
@pytest.mark.parametrize("slip", [0, 0.3, 1])
def test_every_outcome_matches_a_naive_twin(rules, slip):
    mdp = CliffEnv(rules, ROWS, slip).mdp
    assert mdp.start[[0, 10]].tolist() == [0.5, 0.5]
    for y, x, action in itertools.product(range(4), range(5), range(4)):
        if ROWS[y][x] in "S.":
            assert outcomes_of(mdp, 5 * y + x, action) == naive_outcomes(rules, slip, x, y, action)


def test_the_classic_rules_are_gymnasiums():
    theirs, ours = gym.make("CliffWalking-v1").unwrapped, CliffEnv("classic").mdp
    for state, action in itertools.product(range(37), range(4)):
        [(chance, *outcome)] = theirs.P[state][action]
        assert outcomes_of(ours, state, action) == [(*outcome, chance)]


@pytest.mark.parametrize(("rules", "optimum"), [("terminal", 38), ("classic", -13)])
def test_the_optimum_is_the_walk_along_the_edge(rules, optimum):
    env = gym.make(f"CliffWalking-{rules}-v0")
    assert exact.optimal_return(env) == pytest.approx(optimum)
    env.reset(seed=0)
    steps = [env.step(action) for action in [UP, *[RIGHT] * 11, DOWN]]
    assert sum(step[1] for step in steps) == optimum
    assert steps[-1][2:] == (True, False, {"is_success": True})


def test_a_terminal_fall_is_no_success():
    env = gym.make("CliffWalking-terminal-v0")
    env.reset(seed=0)
    assert env.step(RIGHT) == (37, -100, True, False, {"is_success": False})


def test_turning_or_mirroring_a_map_leaves_the_optimum_unchanged():
    cells = np.array([list(row) for row in ROWS])
    views = [np.rot90(side, turns) for side in (cells, cells.T) for turns in range(4)]
    optima = [exact.optimal_return(CliffEnv("classic", view, 0.1)) for view in views]
    assert np.ptp(optima) < 1e-6


def test_a_map_is_read_like_a_track(tmp_path):
    path = tmp_path / "map.txt"
    path.write_bytes(b"\xef\xbb\xbfLedge\r\n2;3\r\n...\r\nscg\r\n")
    assert gym.make("CliffWalking-classic-v0", map=path).unwrapped.map.rows == ("...", "SCF")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"map": ["SCG"]}, "map, line 1: the finish cannot be reached"),
        ({"map": ["S?G"]}, r"unknown symbol.*C \(cliff\)"),
        ({"slip": 1.5}, r"slip must be a number in \[0, 1\]"),
        ({"rules": "clasic"}, "Did you mean 'classic'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        CliffEnv(**options)
