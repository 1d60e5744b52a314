import pickle

import gymnasium as gym
import numpy as np
import pygame
import pytest

from gym_rlsuite.cliff.env import CliffEnv
from gym_rlsuite.env import KernelEnv
from gym_rlsuite.exact import FiniteEnv, FiniteMDP
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.racetrack.env import RacetrackEnv
from gym_rlsuite.rendering import paint

UP, RIGHT = 3, 7
ROWS = ["#########", "S.......F", "#########"]
DARKEST, LIGHTEST = map(tuple, paint.heat_colours(np.array([0, 1])))


def started(env):
    env.reset(seed=0)
    env.viewer.frame()
    return env


def racetrack(crash="mild"):
    return started(RacetrackEnv(ROWS, crash, failure_probability=0))


def play(env, actions):
    for action in actions:
        env.step(action)
        env.viewer.frame()


def colour_at(env, x, y):
    column, row = env.viewer.centre((x, y))
    return tuple(env.viewer.frame()[int(row), int(column)])


def test_the_last_frame_holds_the_trail_and_the_crashes_until_a_reset():
    env = racetrack("harsh")
    first = env.viewer.frame()
    play(env, [RIGHT, RIGHT, UP])
    assert colour_at(env, 2, 1) == paint.TRAIL
    assert colour_at(env, 6, 1) != paint.TRAIL
    assert (env.viewer.frame() == paint.DANGER).all(axis=-1).any()
    env.reset()
    assert np.array_equal(env.viewer.frame(), first)


def test_steps_that_were_not_seen_leave_a_gap_rather_than_a_false_trail():
    env = racetrack()
    env.step(RIGHT)
    play(env, [RIGHT])
    assert colour_at(env, 0.5, 1) != paint.TRAIL
    assert colour_at(env, 1.5, 1) == paint.TRAIL


def test_a_viewer_that_joins_late_shows_the_last_step():
    env = RacetrackEnv(ROWS, failure_probability=0)
    env.reset(seed=0)
    env.step(RIGHT)
    assert colour_at(env, 0.1, 1) == paint.TRAIL


@pytest.mark.parametrize("crash", ["mild", "harsh"])
def test_the_drawn_move_is_the_one_that_happened(crash):
    env = RacetrackEnv("R", crash, failure_probability=0.5)
    before, _ = env.reset(seed=0)
    crashes = 0
    for action in np.random.default_rng(0).integers(9, size=300):
        after = env.step(action)[0]
        move = env.viewer.move_of(env.state[1])
        assert move.start == tuple(before[:2])
        assert move.end == tuple(after[:2]) or (move.mishap is not None and crash == "harsh")
        crashes += move.mishap is not None
        before = after
    assert 0 < crashes < 300


def test_a_fall_is_marked_on_the_cliff_after_the_walker_is_back_at_the_start():
    env = started(CliffEnv("classic"))
    play(env, [0, 1, 1, 2])
    assert colour_at(env, 2, 3) == paint.DANGER


def test_overlays_take_public_rows_and_leave_no_mark_when_switched_off():
    env = racetrack()
    play(env, [RIGHT, UP, 1])
    plain = env.viewer.frame()
    x, _, vx, _ = np.unravel_index(range(env.mdp.n_rows), env.observation_space.nvec)
    env.viewer.set_overlays(values=np.where(vx == 5, x, -99), visits=x == 5)
    env.viewer.overlay = "values"
    assert colour_at(env, 7, 1) == LIGHTEST
    assert colour_at(env, 4, 1) == tuple(paint.heat_colours(np.array(4 / 7)))
    env.viewer.overlay = "visits"
    assert colour_at(env, 5, 1) != colour_at(env, 4, 1) == colour_at(env, 6, 1)
    env.viewer.overlay = None
    assert np.array_equal(env.viewer.frame(), plain)


def test_a_policy_overlay_changes_only_the_cell_whose_action_changes():
    env = started(CliffEnv())
    env.viewer.overlay, frames = "policy", []
    for action in (0, 1):
        env.viewer.set_overlays(policy=np.where(np.arange(48) == 17, action, 2))
        frames.append(env.viewer.frame())
    changed = np.argwhere((frames[0] != frames[1]).any(axis=-1))[:, ::-1]
    assert abs(changed - env.viewer.centre((5, 1))).max() < env.viewer.cell_size / 2


def test_values_that_are_not_finite_do_not_spoil_the_scale():
    env = started(CliffEnv())
    env.viewer.set_overlays(values=[-np.inf, np.nan, 1, *[0] * 45])
    env.viewer.overlay = "values"
    assert [colour_at(env, x, 0) for x in range(4)] == [DARKEST, DARKEST, LIGHTEST, DARKEST]


@pytest.mark.parametrize("changes", [{}, {"second_map": ["." * 12] * 4, "change_step": 5}])
def test_bad_overlays_are_refused(changes):
    viewer = gym.make("Gridworld-v0", map=["." * 12] * 4, **changes).unwrapped.viewer
    with pytest.raises(ValueError, match=r"values must have shape \(48,\), not \(48, 4\)"):
        viewer.set_overlays(values=np.zeros((48, 4)))
    with pytest.raises(ValueError, match="policy must hold actions from 0 to 3"):
        viewer.set_overlays(policy=np.full(48, 4))
    with pytest.raises(ValueError, match="Did you mean 'values'"):
        viewer.overlay = "value"


@pytest.mark.parametrize(("height", "width"), [(1, 2), (70, 80), (300, 300), (1, 3000), (900, 2)])
def test_any_grid_gives_frames_of_one_moderate_even_size(height, width):
    cells = np.full((height, width), ".")
    cells[0, 0], cells[-1, -1] = "S", "F"
    env = started(CliffEnv(map=cells))
    shapes = {env.viewer.frame().shape}
    env.viewer.set_overlays(*np.zeros((3, height * width), int))
    for env.viewer.overlay in ("values", "policy", "visits"):
        shapes.add(env.viewer.frame().shape)
    [(rows, columns, _)] = shapes
    assert 150 < rows < 700
    assert 600 < columns < 800
    assert rows % 2 == columns % 2 == 0
    assert (env.viewer.frame() == paint.AGENT).all(axis=-1).any()


def test_a_kept_frame_does_not_change():
    env = racetrack()
    kept = env.viewer.frame()
    copy = kept.copy()
    play(env, [RIGHT])
    assert np.array_equal(kept, copy)
    assert not np.array_equal(kept, env.viewer.frame())


def test_any_caption_stays_inside_the_status_bar():
    viewer = racetrack().viewer
    before, viewer.caption = viewer.frame(), "ε = 0.1\n" + "long " * 100
    changed_rows = np.flatnonzero((before != viewer.frame()).any(axis=(1, 2)))
    assert changed_rows.min() >= viewer.size[1]


def test_drawing_survives_pickling_and_another_env_quitting_pygame():
    env = racetrack()
    before = env.viewer.frame()
    pygame.quit()
    assert np.array_equal(pickle.loads(pickle.dumps(env)).viewer.frame(), before)


def test_ansi_shows_the_agent_in_the_grid():
    env = gym.make("Racetrack-v0", track=["S..F"], failure_probability=0, render_mode="ansi")
    env.reset(seed=0)
    env.step(RIGHT)
    assert env.render() == "S@.F\nStep 1  Return -1  Velocity (1, 0)\n"


def test_an_env_without_a_viewer_shows_its_observation():
    maze = gym.make("Maze-continuous-v0").unwrapped
    env = KernelEnv(
        maze.dynamics, maze.state, maze.observation_space, maze.action_space, "rgb_array"
    )
    env.geometry = maze.geometry  # which serves the plots, but gives a viewer no states
    env.reset()
    before = env.render()
    env.state = [0.5, 0.5]
    assert (env.render() != before)[: env.viewer.size[1]].any()


def test_a_rising_axis_rises_up_the_window():
    env = started(gym.make("CarRental-v0", max_cars=4).unwrapped)
    env.state[0] = 4 * 5 + 0  # the first lot full, and the second empty
    row, column = np.argwhere((env.viewer.frame() == paint.AGENT).all(axis=-1)).mean(axis=0)
    corner = np.add(env.viewer.board.topleft, env.viewer.cell_size / 2)
    assert (column, row) == pytest.approx(corner, abs=3)


def test_the_board_follows_the_agent_into_another_panel():
    def frame_after(steps, is_watched):
        board = np.full((1, 2), ".")
        mdp = FiniteMDP.from_transitions([[[(1.0, 1 - state, 0.0, False)]] for state in (0, 1)])
        env = FiniteEnv(mdp, render_mode="rgb_array")
        env.geometry = Geometry.board(
            board, cells=[[0, 0], [0, 0]], panels=["a", "b"], panel=[0, 1]
        )
        env.reset(seed=0)
        env.viewer.set_overlays(values=np.array([0.0, 1.0]))
        env.viewer.overlay = "values"
        for _ in range(steps):
            if is_watched:
                env.render()
            env.step(0)
        return env.render()

    assert np.array_equal(frame_after(1, True), frame_after(1, False))
