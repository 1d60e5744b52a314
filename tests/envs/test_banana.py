import cmath
import math

import gymnasium as gym
import numpy as np
import pytest

from gym_rlsuite.banana.dynamics import BANANAS, HEADING_X, VX, X, bananas_of

FORWARD, BACKWARD, LEFT, RIGHT = range(4)
ANGLES = (20, 90, 160, 45, 135, 70, 110)


def scene(yellow=(), blue=(), agent=0j, degrees=90, **kwargs):
    """An env with everything placed by hand. Places are complex numbers."""
    env = gym.make("Banana-v0", n_yellow=len(yellow), n_blue=len(blue), **kwargs).unwrapped
    env.reset(seed=0)
    heading, places = cmath.rect(1, math.radians(degrees)), np.array([*yellow, *blue], complex)
    env.state[:BANANAS] = agent.real, agent.imag, 0, 0, heading.real, heading.imag
    env.state[BANANAS:] = [*places.real, *places.imag]
    return env


def vector(env, index):
    return complex(*env.state[index : index + 2])


def places(env):
    xs, ys = bananas_of(env.arena, env.state)
    return xs + 1j * ys


def marched_ray(env, degrees, length, stride):
    """Walk along the ray in small strides, and report the first thing stepped in."""
    direction = vector(env, HEADING_X) * cmath.rect(1, math.radians(degrees - 90))
    points = vector(env, X) + direction * np.arange(0, length, stride)
    inside = abs(points[:, None] - places(env)) <= 1.8
    in_wall = np.maximum(abs(points.real), abs(points.imag)) >= env.arena.half_size
    n_yellow = env.arena.n_yellow
    kinds = np.stack([inside[:, :n_yellow].any(1), in_wall, inside[:, n_yellow:].any(1)], axis=1)
    if not kinds.any():
        return [3], 0.0
    first = kinds.any(axis=1).argmax()
    return np.flatnonzero(kinds[first]), first * stride


@pytest.mark.parametrize(
    "kwargs",
    [
        {},
        {"arena_size": 200, "n_yellow": 70, "n_blue": 70},
        {"arena_size": 24, "n_yellow": 9, "n_blue": 2, "ray_length": 12},
        {"arena_size": 60, "ray_angles": [0, 180, 270, -45, 225], "ray_length": 30},
    ],
)
def test_rays_agree_with_walking_along_them(kwargs):
    env = gym.make("Banana-v0", **kwargs).unwrapped
    length, stride, seen = kwargs.get("ray_length", 50), 0.02, set()
    for seed in range(40):
        env.reset(seed=seed)
        for action in np.random.default_rng(seed).choice([0, 0, 0, 1, 2], 20):
            rays = env.step(action)[0][:-2].reshape(-1, 5)
        for degrees, ray in zip(kwargs.get("ray_angles", ANGLES), rays, strict=True):
            kinds, distance = marched_ray(env, degrees, length, stride)
            assert sorted(ray[:4]) == [0, 0, 0, 1]
            assert ray[:4].argmax() in kinds
            assert ray[4] * length == pytest.approx(distance, abs=stride + 1e-5)
            seen.add(ray[:4].argmax())
    assert seen == {0, 1, 2, 3}


def test_a_hand_worked_observation():
    at_45 = 10j + cmath.rect(20, math.radians(45))
    env = scene(yellow=[20j, 10j - 5j], blue=[30j, at_45], agent=10j)
    nothing = [0, 0, 0, 1, 0]
    wall = [0, 1, 0, 0, 40 / math.sin(math.radians(70)) / 50]
    rays = [nothing, [1, 0, 0, 0, 8.2 / 50], nothing, [0, 0, 1, 0, 18.2 / 50], nothing, wall, wall]
    assert env.observation() == pytest.approx([*np.ravel(rays), 0, 0], abs=1e-6)


def test_thrust_builds_up_to_the_top_speed_and_a_turn_only_coasts():
    env = scene()
    speeds = [env.step(FORWARD)[0][-1] * 1.1 for _ in range(25)]
    assert [*speeds[:3], speeds[-1]] == pytest.approx([0.66, 0.924, 1.0296, 1.1])
    assert vector(env, X) == pytest.approx(1j * sum(speeds))
    # Turned left, the agent drifts to its own right.
    assert env.step(LEFT)[0][-2:] == pytest.approx([0.4 * 0.5, 0.4 * math.sqrt(0.75)])
    assert vector(env, HEADING_X) == pytest.approx(cmath.rect(1, math.radians(120)))
    env.step(RIGHT)
    env.step(BACKWARD)
    assert vector(env, VX) == pytest.approx(1j * (1.1 * 0.4**3 - 0.66))


@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_wall_takes_only_the_velocity_into_it(quarter_turns):
    turn = 1j**quarter_turns
    env = scene(agent=49.2 * turn + 0j, degrees=30 + 90 * quarter_turns)
    env.step(FORWARD)
    assert vector(env, X) == pytest.approx((49.5 + 0.33j) * turn)
    assert vector(env, VX) == pytest.approx(0.33j * turn)


@pytest.mark.parametrize(
    ("yellow", "blue", "reward", "eaten"),
    [
        ([2.45j], [2.47j], 1, [True, False]),
        ([2.47j], [1.79 + 0.66j], -1, [False, True]),
        ([1j, 1, -1], [2j], 2, [True] * 4),
    ],
)
def test_each_banana_in_reach_pays_and_reappears(yellow, blue, reward, eaten):
    env = scene(yellow, blue)
    assert env.step(FORWARD)[1] == reward
    assert (places(env) != [*yellow, *blue]).tolist() == eaten


def test_places_and_headings_start_uniform():
    env, starts = gym.make("Banana-v0").unwrapped, []
    env.reset(seed=0)
    for _ in range(2000):
        env.reset()
        heading = cmath.phase(vector(env, HEADING_X)) * 45 / math.pi
        starts.append([heading, *env.state[:2], *env.state[BANANAS:]])
    assert np.shape(starts)[1] == 3 + 2 * 60
    assert np.abs(starts).max() <= 45
    assert abs(np.sort(starts, axis=0).T - np.linspace(-45, 45, 2000)).max() < 5


def test_an_episode_is_truncated_after_300_steps_and_never_terminates():
    env = gym.make("Banana-v0")
    env.reset(seed=0)
    endings = [env.step(FORWARD)[2:4] for _ in range(300)]
    assert endings == [(False, False)] * 299 + [(False, True)]


def test_pixels_change_nothing_but_the_observation():
    envs = [gym.make("Banana-v0", observation=kind) for kind in ("vector", "pixels")]
    actions = np.random.default_rng(0).choice([0, 0, 0, 2], 300)
    for env in envs:
        env.reset(seed=1)
    rewards = [[env.step(action)[1] for action in actions] for env in envs]
    assert rewards[0] == rewards[1]
    assert any(rewards[0])


def centre_of(weights):
    """The (column, row) of a blob, measured from the picture's corner."""
    rows, columns = np.indices(weights.shape) + 0.5
    return np.average(columns, weights=weights), np.average(rows, weights=weights)


@pytest.mark.parametrize("degrees", [0, 90, 217])
def test_the_picture_turns_with_the_agent(degrees):
    turn = cmath.rect(0.5, math.radians(degrees - 90))
    env = scene([(20 + 60j) * turn], [(-41 + 9j) * turn], degrees=degrees, observation="pixels")
    red, green, blue = env.observation().transpose(2, 0, 1).astype(int)
    assert red.shape == (84, 84)
    # The agent is at (42, 70), and a unit of length is 1.4 pixels.
    assert centre_of(np.maximum(green - blue, 0)) == pytest.approx((56, 28), abs=0.1)
    assert centre_of(np.maximum(blue - green, 0)) == pytest.approx((13.3, 63.7), abs=0.1)
    assert centre_of(red - green) == pytest.approx((42, 70), abs=0.1)


def test_one_picture_shows_the_walls_and_the_velocity():
    env = scene(agent=40 + 29.34j, observation="pixels")
    red, green, _ = env.step(FORWARD)[0].transpose(2, 0, 1).astype(int)
    rows, columns = np.indices(green.shape)
    assert np.array_equal(green > 0, (columns >= 42 + 14) | (rows < 70 - 28))
    assert centre_of(red - green) == pytest.approx((42, 70 - 4 * 0.66 * 1.4), abs=0.1)
    env.state[VX : VX + 2] = -1, 0  # sliding to the left
    red, green, _ = env.observation().transpose(2, 0, 1).astype(int)
    assert centre_of(red - green) == pytest.approx((42 - 4 * 1.4, 70), abs=0.1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("observation", "pixel"),
        ("n_yellow", -1),
        ("n_blue", 10**9),
        ("arena_size", 0),
        ("ray_angles", 7),
        ("ray_angles", []),
        ("ray_angles", [math.nan]),
        ("ray_length", "50"),
        ("image_size", 10**6),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        gym.make("Banana-v0", **{name: value})
