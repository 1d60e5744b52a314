import pytest


def test_reinforce_approaches_the_best_return(figure):
    made = figure("figure_13_1", RUNS=30)
    good, small = (made.returns[power][:, -100:].mean() for power in (-13, -14))
    assert made.best == pytest.approx(-11.656854)
    assert made.returns[-13][:, :5].mean() < -50
    assert small < good == pytest.approx(made.best, abs=1.5)


def test_a_baseline_gets_there_sooner(figure):
    made = figure("figure_13_2", RUNS=30)
    baseline, without = (each[:, 100:200].mean() for each in made.returns.values())
    assert baseline == pytest.approx(made.best, abs=1.5)
    assert without < baseline - 8
