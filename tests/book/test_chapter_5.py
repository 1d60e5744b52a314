import pytest


def test_predictions_approach_the_exact_values(figure):
    few, many = figure("figure_5_1").errors
    assert many < 0.04 < 0.1 < few


def test_exploring_starts_come_close_to_the_optimum(figure):
    result = figure("figure_5_2", EPISODES=2_000_000).result
    assert result.optimal_return == pytest.approx(-0.043113, abs=1e-6)
    assert result.regret < 0.002


def test_weighted_sampling_has_the_lower_early_error(figure):
    made = figure("figure_5_3", RUNS=200, EPISODES=3_000)
    ordinary, weighted = (made.errors[kind].mean(axis=0) for kind in ("ordinary", "weighted"))
    assert made.true_value == pytest.approx(-0.277204, abs=1e-6)
    assert weighted[:5].mean() < ordinary[:5].mean() / 2
    assert max(ordinary[-1], weighted[-1]) < 0.01
