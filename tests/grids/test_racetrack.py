import csv
import itertools
import os
import random
from collections import Counter
from fractions import Fraction
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from gym_rlsuite import exact
from gym_rlsuite.dynamics import RESTART
from gym_rlsuite.racetrack import model
from gym_rlsuite.racetrack.env import RacetrackEnv

RIGHT = 7


def best_steps(track, **options):
    return -exact.optimal_return(RacetrackEnv(track, **options), time_limit=False)


def naive_move(rows, x, y, vx, vy):
    """The rules as written: cut the segment at every cell border, in exact fractions."""

    def symbol(x, y):
        return rows[y][x] if 0 <= y < len(rows) and 0 <= x < len(rows[0]) else "#"

    cuts = {Fraction(2 * k + 1, 2 * abs(v)) for v in (vx, vy) for k in range(abs(v))}
    middles = [(a + b) / 2 for a, b in itertools.pairwise(sorted(cuts | {0, 1}))]
    path = [(round(x + t * vx), round(y + t * vy)) for t in middles]
    for (x0, y0), (x1, y1) in itertools.pairwise(path):
        if symbol(x1, y1) == "#" or symbol(x0, y1) == symbol(x1, y0) == "#":
            return (x0, y0, 0, 0), "crash"
        if symbol(x1, y1) == "F":
            return (x1, y1, vx, vy), "finish"
    return (x + vx, y + vy, vx, vy), "move"


def naive_outcomes(env, car, action):
    x, y, vx, vy = car
    outcomes, top = Counter(), env.max_speed
    failure = env.failure_probability
    for (ax, ay), chance in [((action // 3 - 1, action % 3 - 1), 1 - failure), ((0, 0), failure)]:
        velocity = (max(-top, min(top, v)) for v in (vx + ax, vy + ay))
        moved, event = naive_move(env.track.rows, x, y, *velocity)
        restarts = event == "crash" and env.crash == "harsh"
        outcomes["restart" if restarts else moved, event == "finish"] += chance
    return +outcomes


def random_track(seed):
    rng = random.Random(seed)
    while True:
        cells = np.array(rng.choices("#....", k=42)).reshape(6, 7)
        cells.flat[rng.sample(range(42), 3)] = list("SSF")
        try:
            return RacetrackEnv(cells).track.rows
        except ValueError:
            continue


@pytest.mark.parametrize("seed", range(6))
def test_every_outcome_matches_a_naive_twin(seed):
    crash, failure, top = ["mild", "harsh"][seed % 2], [0.2, 0, 0.5][seed % 3], [2, 5][seed // 3]
    env = RacetrackEnv(random_track(seed), crash, failure, top)
    mdp = env.mdp
    cars = [tuple(car) for car in (mdp.observations - [0, 0, top, top]).tolist()]
    assert len(set(cars)) == len(cars)
    for pair, (first, last) in enumerate(itertools.pairwise(mdp.offsets)):
        car, action = cars[pair // 9], pair % 9
        outcomes = {
            (
                "restart" if mdp.next_state[k] == RESTART else cars[mdp.next_state[k]],
                mdp.terminated[k],
            ): mdp.probability[k]
            for k in range(first, last)
        }
        has_finished = env.track.rows[car[1]][car[0]] == "F"
        expected = {(car, True): 1} if has_finished else naive_outcomes(env, car, action)
        assert outcomes == pytest.approx(expected)
        assert len(outcomes) == last - first
        assert (mdp.reward[first:last] == (0 if has_finished else -1)).all()


@pytest.mark.parametrize(("row", "steps"), [("SF", 1.25), ("S.F", 2.25), ("S.F#", 2.25)])
def test_short_tracks_take_their_hand_worked_steps(row, steps):
    assert best_steps([row]) == pytest.approx(steps)


def drive_right_twice(rows, **options):
    env = RacetrackEnv(rows, failure_probability=0, **options)
    env.reset(seed=0)
    env.step(RIGHT)
    observation, reward, terminated, _, info = env.step(RIGHT)
    return observation.tolist(), reward, terminated, info["is_success"]


def test_a_finish_before_a_wall_ends_the_episode():
    assert drive_right_twice(["S.F#"]) == ([2, 0, 7, 5], -1, True, True)


@pytest.mark.parametrize(("crash", "x"), [("mild", 1), ("harsh", 0)])
def test_a_wall_before_a_finish_is_a_crash(crash, x):
    assert drive_right_twice(["S.#F", "...."], crash=crash) == ([x, 0, 5, 5], -1, False, False)


@pytest.mark.parametrize("crash", ["mild", "harsh"])
def test_turning_or_mirroring_a_track_leaves_the_optimum_unchanged(crash):
    cells = np.array([list(row) for row in random_track(7)])
    views = [np.rot90(side, turns) for side in (cells, cells.T) for turns in range(4)]
    assert np.ptp([best_steps(view, crash=crash) for view in views]) < 1e-6


def test_sampled_starts_and_failures_have_their_probabilities():
    env = RacetrackEnv(["S..F", "S..F"])
    env.reset(seed=0)
    counts = Counter()
    for _ in range(4000):
        env.reset()
        counts[tuple(env.step(RIGHT)[0][:2])] += 1 / 4000
    assert counts == pytest.approx({(0, 0): 0.1, (0, 1): 0.1, (1, 0): 0.4, (1, 1): 0.4}, abs=0.025)


def test_a_walled_in_start_is_refused_unless_a_crash_frees_the_car():
    with pytest.raises(ValueError, match="cannot be reached from the start in column 1"):
        RacetrackEnv(["S#SF"])
    assert best_steps(["S#SF"], crash="harsh", failure_probability=0) == pytest.approx(2)


def test_states_are_numbered_breadth_first():
    mdp = RacetrackEnv("L").mdp
    states, first_seen = np.unique(mdp.next_state, return_index=True)
    assert mdp.start[:4].tolist() == [0.25] * 4
    assert len(states) == mdp.n_states
    parents = [mdp.pair_of(outcome)[0] for outcome in first_seen[4:]]
    assert parents == sorted(parents)


def test_a_huge_speed_limit_costs_only_what_the_track_allows():
    row = ["S" + "." * 52 + "F"]
    huge, enough = (RacetrackEnv(row, max_speed=top).mdp for top in (10**6, 10))
    assert np.array_equal(huge.next_state, enough.next_state)
    assert huge.observations[:, 2].max() == 10**6 + 10


@pytest.mark.parametrize("rows", [["S" + "." * 30 + "F"], ["S" * 100 + "F"]])
def test_too_many_states_are_refused(monkeypatch, rows):
    monkeypatch.setattr(model, "MAX_STATES", 50)
    with pytest.raises(ValueError, match=r"track, line 1: .* more than 50 reachable states"):
        RacetrackEnv(rows)


def test_equal_envs_share_one_model():
    env = gym.make("Racetrack-L-mild-v0").unwrapped
    assert gym.make("Racetrack-v0").unwrapped.mdp is env.mdp
    assert gym.make("Racetrack-v0", track=env.track).unwrapped.mdp is env.mdp


def test_an_edited_file_is_read_again(tmp_path):
    path = tmp_path / "track.txt"
    for row in ("SF", "S.F"):
        path.write_text(row)
        assert RacetrackEnv(path).observation_space.nvec[0] == len(row)


@pytest.mark.parametrize(("name", "shape"), [("L", (11, 37)), ("R", (28, 30)), ("O", (25, 25))])
def test_built_in_tracks_have_their_size_and_a_wall_all_round(name, shape):
    cells = RacetrackEnv(name).track.cells
    assert cells.shape == shape
    assert {*cells[[0, -1]].flat, *cells[:, [0, -1]].flat} == {ord("#")}


@pytest.mark.parametrize(
    "options",
    [
        {"crash": "hard"},
        {"failure_probability": 1},
        {"failure_probability": -0.1},
        {"max_speed": 0},
    ],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        RacetrackEnv(**options)


@pytest.fixture
def published():
    if "RLSUITE_TRACKS" not in os.environ:
        pytest.skip("RLSUITE_TRACKS names no folder of published tracks")
    return Path(os.environ["RLSUITE_TRACKS"])


@pytest.mark.parametrize("crash", ["mild", "harsh"])
def test_published_tracks_give_their_optimum_or_a_refusal(published, crash):
    rows = list(
        csv.DictReader((published / "expected.tsv").read_text().splitlines(), delimiter="\t")
    )
    assert rows
    for row in rows:
        if row[crash] == "error":
            with pytest.raises(ValueError, match=f"{row['file']}, line"):
                RacetrackEnv(published / row["file"], crash)
        else:
            steps = best_steps(published / row["file"], crash=crash)
            assert steps == pytest.approx(float(row[crash]), abs=1e-5), row["file"]


def test_barto_small_falls_inside_the_zmdp_planners_bracket(published):
    options = {"crash": "harsh", "failure_probability": 0.1, "max_speed": 10}
    assert 13.2654 < best_steps(published / "barto-small.track", **options) < 13.2664


def test_forward_only_is_the_rule_of_exercise_5_12():
    env = gym.make("Racetrack-turn-v0", failure_probability=0).unwrapped
    x, y, vx, vy = (env.mdp.observations - [0, 0, 4, 4]).T
    assert (set(vx), set(-vy)) == (set(range(5)), set(range(5)))
    assert {
        env.track.rows[y][x] for x, y in zip(x[(vx | vy) == 0], y[(vx | vy) == 0], strict=True)
    } == {"S"}
    env.reset(seed=0)
    up, brake, back_and_up = 3, 5, 0
    velocities = [(env.step(action)[0][2:] - 4).tolist() for action in (up, brake, back_and_up)]
    assert velocities == [[0, -1], [0, -1], [0, -2]]
    with pytest.raises(ValueError, match="only up and to the right"):
        gym.make("Racetrack-v0", track=["F.S"], forward_only=True)
