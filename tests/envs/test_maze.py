import subprocess
import sys
from fractions import Fraction
from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest

from gym_rlsuite import exact
from gym_rlsuite.maze.dynamics import is_clear
from gym_rlsuite.maze.generator import generate
from gym_rlsuite.maze.lattice import explore

DIRECTIONS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


def outline(rooms):
    floor = [(x, bottom) for left, bottom, right, _ in rooms for x in (left, right)]
    ceiling = [(x, top) for left, _, right, top in rooms for x in (left, right)]
    return list(pairwise([*floor, *ceiling[::-1], floor[0]]))


def touches(one, other):
    """Whether two segments share a point, in exact arithmetic."""
    if any(
        max(p[axis] for p in a) < min(p[axis] for p in b)
        for a, b in [(one, other), (other, one)]
        for axis in (0, 1)
    ):
        return False

    def side(segment, point):
        (ax, ay), (bx, by), (x, y) = (map(Fraction, p) for p in (*segment, point))
        return (bx - ax) * (y - ay) - (by - ay) * (x - ax)

    return all(side(a, b[0]) * side(a, b[1]) <= 0 for a, b in [(one, other), (other, one)])


def best_route(env):
    """A shortest list of moves, by the planner on the exact model."""
    policy = exact.solve(env).policy
    env.reset()
    moves, terminated = [], False
    while not terminated:
        moves.append(policy[env.unwrapped.state[0]])
        terminated = env.step(moves[-1])[2]
    return moves


def test_a_thousand_mazes_are_solvable_different_and_built_to_the_rules():
    mazes = [generate(seed) for seed in range(1000)]
    assert len({maze.goal for maze in mazes}) == 1000
    for maze in mazes:
        left, bottom, right, top = maze.rooms.T
        widths, heights = right - left, top - bottom
        assert explore(maze).fewest_moves <= 90
        assert (left[0], right[-1], maze.start[0], maze.goal[0]) == (0.02, 0.98, 0.05, 0.95)
        assert 0 <= bottom.min() < top.max() <= 1
        assert (left[1:] == right[:-1]).all()
        assert right[-3] < 0.8 <= right[-2]
        assert 0.03 <= widths[:-1].min() <= widths[:-1].max() <= 0.1
        assert 0.05 <= heights.min() <= heights.max() <= 0.4
        assert heights[-1] <= 0.15
        assert 0.1 <= maze.start[1] - bottom[0] <= 0.2
        assert 0.1 <= top[0] - maze.start[1] <= 0.2
        assert (np.minimum(top[1:], top[:-1]) - np.maximum(bottom[1:], bottom[:-1])).min() >= 0.05
        assert bottom[-1] + 0.01 <= maze.goal[1] <= top[-1] - 0.01


def test_a_seed_gives_the_same_maze_in_a_new_process():
    show = "print([(m.rooms.tolist(), m.start, m.goal) for m in map(generate, range(50))])"
    code = f"from gym_rlsuite.maze.generator import generate; {show}"
    here = [(maze.rooms.tolist(), maze.start, maze.goal) for maze in map(generate, range(50))]
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(here)


@pytest.mark.parametrize("env_id", ["Maze-v0", "Maze-continuous-v0"])
def test_only_the_maze_seed_picks_the_layout(env_id):
    env, other = gym.make(env_id), gym.make(env_id, maze_seed=1)
    assert np.array_equal(env.reset(seed=1)[0], env.reset(seed=2)[0])
    assert not np.array_equal(env.reset(seed=1)[0], other.reset(seed=1)[0])


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ((0.5, 0.5, 0.5, 3.5), True),
        ((0.5, 0.5, 2.5, 0.5), True),
        ((0.5, 3.0, 2.5, 3.0), False),  # through a thin wall, to free space behind it
        ((0.5, 1.25, 1.5, 0.875), False),  # cuts a corner
        ((0.5, 1.5, 1.5, 0.5), False),  # touches the corner
        ((0.5, 1.25, 1.5, 0.5), True),
        ((0.5, 3.0, 1.0, 3.0), False),  # ends on a wall
        ((0.5, 0.5, 0.0, 0.5), False),
        ((1.0, 0.5, 1.0, 1.5), False),  # along the door, into its post
    ],
)
def test_hand_worked_moves_either_way(segment, expected):
    rooms = np.array([[0, 0, 1, 4], [1, 0, 2, 1], [2, 0, 3, 4]], float)
    assert is_clear(rooms, *segment) == is_clear(rooms, *segment[2:], *segment[:2]) == expected


@pytest.mark.parametrize("maze_seed", range(3))
def test_a_move_near_a_corner_is_made_exactly_when_it_touches_no_wall(maze_seed):
    env = gym.make("Maze-continuous-v0", maze_seed=maze_seed).unwrapped
    rng, rooms, blocked = np.random.default_rng(maze_seed), env.maze.rooms, []
    walls = outline(rooms.tolist())
    while len(blocked) < 400:
        here = walls[rng.integers(len(walls))][0] + rng.uniform(-0.015, 0.015, 2)
        if ((rooms[:, :2] < here) & (here < rooms[:, 2:])).all(axis=1).any():
            action = rng.uniform(-1, 1, 2)
            there = here + 0.02 * action / max(1, np.linalg.norm(action))
            blocked.append(any(touches((here.tolist(), there.tolist()), wall) for wall in walls))
            env.reset()
            env.state[:] = here
            env.step(action)
            assert env.state == pytest.approx(here if blocked[-1] else there, abs=1e-12)
    assert 0.1 < np.mean(blocked) < 0.9


def test_every_move_of_the_exact_model_obeys_the_walls():
    env = gym.make("Maze-v0", maze_seed=4).unwrapped
    positions, walls = env.lattice.positions, outline(env.maze.rooms.tolist())
    following = env.mdp.next_state.reshape(-1, 4)
    for state, here in enumerate(positions):
        is_over = np.linalg.norm(here - env.maze.goal) <= 0.03
        for action, there in enumerate(here + 0.02 * DIRECTIONS):
            move = here.tolist(), there.tolist()
            stays = is_over or any(touches(move, wall) for wall in walls)
            error = positions[following[state, action]] - (here if stays else there)
            assert abs(error).max() < 1e-12


@pytest.mark.parametrize("reward", ["distance", "steps"])
def test_both_mazes_pay_and_end_alike_on_the_shortest_route(reward):
    by_steps = gym.make("Maze-v0", maze_seed=2, reward="steps")
    moves = best_route(by_steps)
    assert len(moves) == -exact.optimal_return(by_steps) == by_steps.unwrapped.lattice.fewest_moves
    for env_id, actions in [("Maze-v0", moves), ("Maze-continuous-v0", DIRECTIONS[moves])]:
        env = gym.make(env_id, maze_seed=2, reward=reward)
        env.reset()
        for action in actions:
            position, paid, terminated, _, info = env.step(action)
            distance = np.linalg.norm(position - env.unwrapped.maze.goal)
            assert info["distance"] == pytest.approx(distance, abs=1e-6)
            assert paid == (-info["distance"] if reward == "distance" else -1)
            assert terminated == info["is_success"] == (distance <= 0.03)
        assert terminated
        with pytest.raises(gym.error.ResetNeeded):
            env.step(actions[0])


@pytest.mark.parametrize(
    "action", [[1.01, 0], [0, -2], [np.nan, 0], [0], [[0, 0]], 0, ["0", "0"], None]
)
def test_a_continuous_action_outside_the_space_is_refused(action):
    env = gym.make("Maze-continuous-v0")
    env.reset()
    with pytest.raises(ValueError, match="two numbers from -1 to 1"):
        env.step(action)


@pytest.mark.parametrize("env_id", ["Maze-v0", "Maze-continuous-v0"])
def test_bad_arguments_are_named(env_id):
    with pytest.raises(ValueError, match="maze_seed must be a whole number"):
        gym.make(env_id, maze_seed=None)
    with pytest.raises(ValueError, match="Did you mean 'steps'"):
        gym.make(env_id, reward="step")
