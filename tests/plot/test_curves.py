from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from drawn import legend

from gym_rlsuite import plot
from rlsuite_agents import QLearning

STEPS = np.arange(1, 21) * 1000


def heights(ax, *values):
    """As shares of the chart's height."""
    points = ax.transData.transform([(0, value) for value in values])
    return ax.transAxes.inverted().transform(points)[:, 1]


def test_one_early_point_does_not_flatten_38_against_36():
    curves = [plot.Line(str(end), STEPS, np.r_[-1000, np.full(19, end)]) for end in (38, 36)]
    ax = plot.lines(curves, optimum=38)
    worst, second, best = heights(ax, -1000, 36, 38)
    assert 0 < worst < second < best - 0.08 < best < 1
    assert "stretched" in ax.get_ylabel()
    assert plot.lines([plot.Line("", STEPS, STEPS / 40)]).get_yscale() == "linear"


def test_a_band_stays_within_its_samples_and_under_the_optimum():
    line = plot.mean_line("", [1, 2], [[-1000, -14], [-20, -16]])
    assert (line.y.tolist(), line.low.tolist(), line.high.tolist()) == (
        *([-510, -15], [-1000, -16], [-20, -14]),
    )
    many = plot.mean_line("", [1], np.tile([[0.0], [2.0]], (50, 1)))
    assert many.high[0] == pytest.approx(1 + 1.9842 * 1.00504 / 10, abs=1e-5)
    ax = plot.lines([plot.Line("wide", [1, 2], [-20, -15], [-30, -20], [2100, 0])], optimum=-13)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == -13


def test_eight_equal_curves_differ_and_everything_drawn_is_named():
    y = np.r_[-np.inf, np.linspace(-30, -13, 19)]
    ax = plot.lines([plot.Line(f"agent {at}", STEPS, y, y - 1, y) for at in range(8)], optimum=-13)
    for look in ("get_color", "get_marker", "get_markevery"):
        assert len({getattr(line, look)() for line in ax.lines[:8]}) == 8
    assert legend(ax)[7:] == [
        "agent 7",
        "Optimum, \N{MINUS SIGN}13",
        "95% interval",
        "May never finish",
    ]


def test_a_curve_is_the_means_of_neighbouring_episodes():
    history = pd.DataFrame({"step": [10, 20, 30, 60], "return": [1.0, 3.0, 4.0, 8.0]})
    ax = plot.curve({"mine": SimpleNamespace(history=history)}, window=2)
    assert (ax.lines[0].get_xydata().tolist(), legend(ax)[0]) == ([[15, 2], [45, 6]], "mine")
    assert plot.curve(history, x="episode").lines[0].get_xdata().tolist() == [1, 2, 3, 4]


def test_a_models_curve_stands_beside_the_optimum():
    model = QLearning("TabularPolicy", "CliffWalking-classic-v0", seed=0)
    with pytest.raises(ValueError, match="no training episode"):
        plot.curve(model)
    curve, optimum = plot.curve(model.learn(episodes=5)).lines
    assert curve.get_ydata().tolist() == model.history["return"].tolist()
    assert optimum.get_ydata()[0] == pytest.approx(-13)


def test_a_noisy_curve_that_passes_the_optimum_keeps_its_band():
    ax = plot.lines([plot.Line("noisy", [1, 2], [-15, -12], [-20, -20], [-10, -9])], optimum=-13)
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) >= {-10, -9}


def test_only_a_long_line_of_a_label_is_shortened():
    labels = ["\n".join(["four words a line"] * 5), "x" * 46 + "y" * 20 + "z" * 9]
    ax = plot.lines([plot.Line(label, STEPS, STEPS) for label in labels])
    assert legend(ax) == [labels[0], "x" * 46 + "…" + "z" * 9]
