import pytest


def test_the_random_policys_values_solve_the_bellman_equation(figure):
    made = figure("figure_3_2")
    assert made.grid[0] == pytest.approx([3.31, 8.79, 4.43, 5.32, 1.49], abs=0.005)
    assert made.backup == pytest.approx(made.grid[2, 2])


def test_the_optimal_values_are_those_of_looping_through_a(figure):
    made = figure("figure_3_5")
    assert made.grid[0] == pytest.approx([21.977, 24.419, 21.977, 19.419, 17.477], abs=5e-4)
    assert made.by_hand == pytest.approx(made.grid[0, 1])
