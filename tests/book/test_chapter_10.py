import pytest


def test_the_cost_to_go_rises_to_the_steps_from_the_valley(figure):
    costs = figure("figure_10_1", EPISODES=(12, 104, 1_000)).costs
    highest = [each.max() for each in costs.values()]
    assert highest == sorted(highest)
    assert highest[0] < 10
    assert 100 < highest[-1] < 130


def test_larger_step_sizes_climb_out_sooner(figure):
    lengths = figure("figure_10_2", RUNS=5).lengths
    assert lengths[0.5].mean() < lengths[0.2].mean() < lengths[0.1].mean()
    assert lengths[0.5][:, -50:].mean() < 140


def test_differential_sarsa_comes_close_to_the_best_gain(figure):
    made = figure("figure_10_5")
    assert made.best_gain == pytest.approx(2.747642, abs=1e-6)
    assert made.exact.policy_gain(made.env, made.optimal.policy) == pytest.approx(made.best_gain)
    assert made.exploring_gain < made.best_gain - 0.02 < made.gain
