"""Parts of a picture that no figure or arrow depends on."""

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex

from gym_rlsuite import exact, plot
from gym_rlsuite.geometry import Geometry, place
from gym_rlsuite.geometry.inference import infer
from gym_rlsuite.maze.geometry import outline_of
from gym_rlsuite.plot import canvas, policies
from rlsuite_train.metrics import RETURN
from rlsuite_train.runs import curve, progress


def test_the_marks_of_minus_infinity_get_room_below_the_data():
    ax = plot.lines([plot.Line("a", [1, 2, 3], [-np.inf, 5.0, 6.0])], xlabel="x", ylabel="y")
    [strip], (bottom, top) = ax.patches, ax.get_ylim()
    assert (5 - bottom) / (top - bottom) > strip.get_height()


def test_a_mazes_states_lie_at_their_positions_inside_its_walls():
    env = gym.make("Maze-v0")
    mdp = exact.model_of(env).mdp
    points = place(env, mdp).points(np.arange(mdp.n_states))
    assert np.column_stack(points) == pytest.approx(mdp.observations, abs=1e-6)
    drawn = [line.get_xydata() for line in plot.values(env, exact.solve(env)).lines]
    assert any(np.array_equal(each, outline_of(env.unwrapped.maze)) for each in drawn)


def test_a_gap_between_whole_numbers_stays_however_far_from_0():
    geometry = infer(gym.spaces.Box(0, 999, (1,)), np.array([[100], [101], [103]]), None)
    assert list(geometry.x.ticks) == [100, 101, 102, 103]


@pytest.mark.parametrize(("gamma", "count"), [(1, 2), (0.9, 1)])
def test_a_runs_curve_shows_training_returns_only_beside_undiscounted_ones(
    gamma, count, tmp_path, monkeypatch
):
    drawn = []
    monkeypatch.setattr(plot, "lines", lambda lines, *_, **__: drawn.extend(lines))
    row = {progress.STEP: 1, progress.GAMMA: gamma, progress.TRAINING: 3, "greedy/return": 2}
    summary = dict.fromkeys(["optimal_return", "planned_episodes", "exact", "algo", "env", "seed"])
    curve.draw_curve([row], summary | {"scoring_gamma": gamma}, RETURN, None, tmp_path / "a.png")
    assert [line.y.item() for line in drawn] == [2, 3][:count]


def test_a_route_passes_over_a_likelier_ending_that_fails():
    mdp = exact.FiniteMDP.from_transitions(
        {0: {0: [(0.9, 1, -1, True), (0.1, 2, 1, True)]}, 1: {}, 2: {}}
    )
    assert [stop.state for stop in plot.likeliest_route(mdp, np.zeros(3, int))] == [0, 2]


def test_a_fall_does_not_stretch_the_colours_of_the_action_values():
    env = gym.make("CliffWalking-classic-v0")
    ax = plot.values(env, exact.solve(env), actions=True)
    assert ax.figure.axes[-1].get_ylim() == pytest.approx((-27, -1))  # the values span -14 to -1


def two_panels():
    """A board of two cells. Panel a has a state in the left one, and panel b in the right one."""
    moves = [
        [[(1.0, 1 - state, float(state == action), False)] for action in (0, 1)] for state in (0, 1)
    ]
    env = exact.FiniteEnv(exact.FiniteMDP.from_transitions(moves))
    places = {"cells": [[0, 0], [1, 0]], "panels": ["a", "b"], "panel": [0, 1]}
    env.geometry = Geometry.board(np.full((1, 2), "."), actions=["buy", "sell"], **places)
    return env


def test_each_panel_has_its_own_ground_and_each_action_its_own_colour():
    def colours(ax):
        (picture := FigureCanvasAgg(ax.figure)).draw()
        pixels = np.asarray(picture.buffer_rgba())[::-1]
        points = ax.transData.transform([(0.3, 0.3), (1.3, 0.3)]).astype(int)
        return [to_hex(pixels[y, x] / 255) for x, y in points]

    first, second = plot.policy(two_panels(), np.array([0, 1])).figure.axes[:2]
    unused = to_hex(canvas._UNUSED)
    assert colours(first) == [to_hex(policies._TINTS[0]), unused]
    assert colours(second) == [unused, to_hex(policies._TINTS[1])]


def test_values_that_are_all_infinite_are_marked_beside_no_scale():
    ax = plot.values("RiverSwim-v0", lambda _: 1)
    assert (len(ax.lines[-1].get_xdata()), len(ax.get_yticks())) == (6, 0)


class Climb(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(1)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.height = 0
        return 0, {}

    def step(self, action):
        self.height += int(self.np_random.random() < 0.4)
        has_fallen = self.height == 3
        return self.height, -5 * has_fallen, has_fallen, False, {}


def test_a_route_with_no_goal_goes_on_to_an_ending_though_staying_is_likelier():
    title = plot.route(Climb(), np.zeros(4, int)).get_title()
    assert title == "Likeliest steps: ends after 3 steps"
