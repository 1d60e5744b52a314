import pytest


def test_td_beats_monte_carlo_at_every_step_size(figure):
    made = figure("example_6_2")
    td, mc = (
        [runs.mean() for (name, _), runs in made.errors.items() if name == kind]
        for kind in ("TD", "MC")
    )
    assert max(td) < min(mc)
    assert made.values[0] == pytest.approx([0.5] * 5)
    assert sorted(abs(made.values[1] - 0.5)) == pytest.approx([0, 0, 0, 0, 0.05])


def test_sarsa_crosses_the_windy_grid_ever_faster(figure):
    made = figure("example_6_5", RUNS=20)
    halfway, in_all = made.finished.mean(axis=0)[[80, 160]]
    assert in_all > 3 * halfway
    assert made.shortest == 15
    assert made.while_exploring == pytest.approx(17, abs=0.1)
    assert made.while_exploring < made.late < 28


def test_sarsa_earns_more_than_q_learning_which_meets_its_exact_limit(figure):
    made = figure("example_6_6", RUNS=100)
    sarsa, q_learning = (each[:, -200:].mean() for each in made.returns.values())
    assert made.limit == pytest.approx(-50.80, abs=0.005)
    assert q_learning == pytest.approx(made.limit, abs=2.5)
    assert sarsa > q_learning + 15


def test_only_double_q_learning_stays_near_the_floor(figure):
    single, double = (
        each.mean(axis=0) for each in figure("figure_6_5", RUNS=500).went_left.values()
    )
    assert single.max() > 0.9
    assert double.max() < 0.6
    assert 0.05 < double[-100:].mean() < 0.09 < single[-100:].mean()
