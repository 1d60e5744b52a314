import gymnasium as gym
import numpy as np
import pytest

from gym_rlsuite.maze.lattice import explore


def mazes(count, **arguments):
    env = gym.make("Maze-random-v0", **arguments)
    env.reset(seed=0)
    for _ in range(count):
        yield env, env.reset()[0], env.unwrapped.maze


def test_every_episode_has_a_new_maze_that_can_be_solved():
    drawn = [maze for *_, maze in mazes(500)]
    assert len({maze.rooms.tobytes() for maze in drawn}) == 500
    for maze in drawn:
        assert 0 <= maze.rooms.min() <= maze.rooms.max() <= 1
        assert 44 <= explore(maze).fewest_moves < 200


def test_training_and_test_layouts_are_disjoint_even_on_one_seed():
    train, test = (
        {maze.start for *_, maze in mazes(500, layouts=each)} for each in ("train", "test")
    )
    assert not train & test
    assert np.mean(list(train)) == pytest.approx(np.mean(list(test)), abs=0.02)


def test_moves_and_rewards_are_the_lattices_and_the_observation_shows_the_walls():
    random = np.random.default_rng(0)
    for env, observation, maze in mazes(10):
        lattice, state, ended = explore(maze), 0, False
        while not ended:
            x, y = lattice.positions[state]
            walls = [
                next(((low - y, high - y) for a, low, b, high in maze.rooms if a < at <= b), (0, 0))
                for at in x + 0.02 * np.arange(-2, 6)
            ]
            heights = np.clip(np.append(maze.goal[1] - y, walls) / 0.2, -1, 1)
            np.testing.assert_allclose(observation, [0.95 - x, *heights], atol=1e-6)
            action = random.choice([0, 0, 0, 1, 1, 2, 3, 3])
            observation, reward, terminated, _, info = env.step(action)
            state = lattice.next_state[state, action]
            assert -reward == info["distance"] == pytest.approx(lattice.distance[state])
            assert terminated == info["is_success"] == (lattice.distance[state] <= 0.03)
            ended = terminated or env.unwrapped.episode_steps == 200


def test_the_picture_follows_the_maze():
    env, fresh = (gym.make("Maze-random-v0", render_mode="rgb_array") for _ in range(2))
    env.reset(seed=0)
    first = env.render()
    for each in (env, fresh):
        each.reset(seed=1)
    np.testing.assert_array_equal(env.render(), fresh.render())
    assert (env.render() != first).mean() > 0.05
