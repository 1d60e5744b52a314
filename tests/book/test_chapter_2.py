import pytest


def test_greedy_levels_off_near_1_and_exploring_cannot_pass_91_percent(figure):
    late = {eps: each[:, -100:] for eps, each in figure("figure_2_2").pulls.items()}
    assert late[0]["return"].mean() == pytest.approx(1.03, abs=0.05)
    assert late[0]["success"].mean() == pytest.approx(0.36, abs=0.04)
    assert 0.74 < late[0.1]["success"].mean() < 0.91
    assert late[0.1]["return"].mean() > late[0]["return"].mean() + 0.2


def test_optimism_explores_at_first_and_is_better_later(figure):
    made = figure("figure_2_3", RUNS=400)
    optimistic, realistic = made.optimistic_best.mean(axis=0), made.realistic_best.mean(axis=0)
    assert optimistic[10] > 2 * optimistic[:10].mean()
    assert optimistic[30:80].mean() < realistic[30:80].mean()
    assert optimistic[-100:].mean() > realistic[-100:].mean() + 0.03


def test_ucb_spikes_at_pull_11_and_beats_epsilon_greedy(figure):
    made = figure("figure_2_4", RUNS=400)
    ucb = made.ucb_rewards.mean(axis=0)
    assert ucb[10] > ucb[:10].mean() + 0.8
    assert ucb[-100:].mean() > made.epsilon_rewards[:, -100:].mean() + 0.05


def test_the_gradient_bandit_needs_its_baseline(figure):
    late = figure("figure_2_5", RUNS=400).late
    assert late[True, 0.1] > late[True, 0.4] > late[False, 0.1] > late[False, 0.4]
    assert late[True, 0.1] == pytest.approx(0.84, abs=0.06)
