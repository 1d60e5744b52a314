import pytest


def test_gradient_monte_carlo_approaches_the_best_weights(figure):
    made = figure("figure_9_1", EPISODES=50_000, ALPHA=4e-5)
    assert made.model.weights == pytest.approx(made.best, abs=0.08)
    assert made.mu.argmax() + 1 == 500
    # The states nearer to the middle are visited more, and pull an outer group's value inwards.
    assert made.true_values[:100].mean() + 0.005 < made.best[0]


def test_td_stays_further_from_the_truth_and_an_intermediate_n_is_best(figure):
    made = figure("figure_9_2", RUNS=15, N_STEPS=(1, 4, 64), POINTS=6)
    assert made.learned[0] > made.true_values[:100].max()
    # An episode's TD errors add up to its reward less the start's value, so that value is right.
    assert made.learned[499] == pytest.approx(made.true_values[499], abs=0.02)
    assert min(made.errors[4]) + 0.03 < min(made.errors[1]) < min(made.errors[64])
