import gymnasium as gym
import numpy as np
import pytest

import gym_rlsuite  # noqa: F401
from gym_rlsuite.rendering import paint

UP, DOWN, LEFT, RIGHT = (0, -1), (0, 1), (-1, 0), (1, 0)
MAZES = ["Maze-v0", "Maze-continuous-v0"]


def started(env_id, **kwargs):
    env = gym.make(env_id, render_mode="rgb_array", **kwargs).unwrapped
    env.reset(seed=0)
    return env


def where(frame, colour):
    """The (x, y) of each pixel of that colour."""
    return np.argwhere((frame == colour).all(axis=2))[:, ::-1]


@pytest.mark.parametrize("direction", [UP, DOWN, LEFT, RIGHT])
@pytest.mark.parametrize("env_id", MAZES)
def test_an_arrow_key_moves_the_maze_agent_that_way_on_the_screen(env_id, direction):
    env = started(env_id, maze_seed=1)
    before = where(env.render(), paint.AGENT).mean(axis=0)
    env.step(env.viewer.key_map[direction])
    after = where(env.render(), paint.AGENT).mean(axis=0)
    assert after - before == pytest.approx(12 * np.array(direction), abs=1)


@pytest.mark.parametrize("env_id", MAZES)
def test_the_maze_trail_lasts_for_one_episode(env_id):
    env = started(env_id)
    for _ in range(4):
        env.render()
        env.step(env.viewer.key_map[UP])
    assert np.ptp(where(env.render(), paint.TRAIL)[:, 1]) > 30
    env.reset()
    assert len(where(env.render(), paint.TRAIL)) == 0


def test_a_diagonal_trail_has_no_gaps():
    env = started("Maze-continuous-v0")
    for _ in range(5):
        env.render()
        env.step([1, 1])
    assert np.diff(np.unique(where(env.render(), paint.TRAIL)[:, 0])).max() == 1


@pytest.mark.parametrize("name", ["values", "visits"])
@pytest.mark.parametrize("env_id", MAZES)
def test_the_maze_map_puts_each_number_at_its_state(env_id, name):
    env = started(env_id)
    numbers = np.ones(len(env.lattice.positions))
    numbers[40] = 9
    env.viewer.set_overlays(**{name: numbers})
    env.viewer.overlay = name
    frame = env.render()
    lightest = where(frame[:640], paint.heat_colours(np.array(1.0))).mean(axis=0)
    x, y = env.lattice.positions[40]
    assert lightest == pytest.approx((20 + 600 * x, 620 - 600 * y), abs=6)


def test_both_mazes_draw_a_policy_alike_and_each_action_differently():
    pictures = set()
    for action, move in enumerate([(1, 0), (0, 1), (-1, 0), (0, -1)]):
        frames = []
        for env_id, choice in zip(MAZES, (action, move), strict=True):
            env = started(env_id)
            env.viewer.set_overlays(policy=[choice] * len(env.lattice.positions))
            env.viewer.overlay = "policy"
            frames.append(env.render()[:640])
        assert np.array_equal(*frames)
        pictures.add(frames[0].tobytes())
    assert len(pictures) == 4


@pytest.mark.parametrize("env_id", MAZES)
def test_an_overlay_of_the_wrong_shape_is_refused(env_id):
    with pytest.raises(ValueError, match="values must have shape"):
        started(env_id).viewer.set_overlays(values=np.zeros(7))


def test_banana_keys_drive_and_turn():
    keys = started("Banana-v0").viewer.key_map
    assert [keys[direction] for direction in (UP, DOWN, LEFT, RIGHT)] == [0, 1, 2, 3]


@pytest.mark.parametrize(("kind", "reddest"), [("n_yellow", True), ("n_blue", False)])
def test_a_ray_takes_the_colour_of_what_it_hits_and_stops_there(kind, reddest):
    env = started("Banana-v0", ray_angles=[90], **{"n_yellow": 0, "n_blue": 0, kind: 1})
    env.state[:] = 0, 0, 0, 0, 1, 0, 20, 0
    row = env.render()[280].astype(int)
    on_ray, beyond = row[280 + 52], row[280 + 160]
    assert on_ray.max() > 200 > beyond.max()
    assert (on_ray.argmax() == 0) == reddest


@pytest.mark.parametrize("env_id", ["Racetrack-L-harsh-v0", "Maze-v0", "Banana-v0"])
def test_a_vector_env_draws_what_the_synchronous_one_does(env_id):
    pair = [
        gym.make_vec(env_id, 2, mode, render_mode="rgb_array", max_episode_steps=3)
        for mode in (None, "sync")
    ]
    for envs in pair:
        envs.reset(seed=0)
    for _ in range(6):
        assert np.array_equal(*[envs.render() for envs in pair])
        for envs in pair:
            envs.step([1, 3])
