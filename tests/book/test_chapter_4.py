import numpy as np
import pytest

from gym_rlsuite import exact
from rlsuite_agents import ValueIteration


def test_three_synchronous_sweeps_give_the_4x3_worlds_answer_key():
    model = ValueIteration("TabularPolicy", "Gridworld-4x3-v0", gamma=0.9, in_place=False)
    assert model.learn(3).values[:4] == pytest.approx([0, 0.5184, 0.7848, 1])


def test_three_sweeps_of_evaluation_make_the_greedy_policy_optimal(figure):
    made = figure("figure_4_1", SWEEPS=(2, 3))
    assert made.values[2][:4] == pytest.approx([0, -1.75, -2, -2])
    assert made.values[3][:4] == pytest.approx([0, -2.4375, -2.9375, -3])
    assert made.values["∞"][:4] == pytest.approx([0, -14, -20, -22])
    best, following = exact.solve(made.env), made.env.unwrapped.mdp.next_state.reshape(16, 4)
    for k, is_optimal in [(2, False), (3, True)]:
        ahead = made.values[k][following]
        is_greedy = ahead == ahead.max(axis=1, keepdims=True)
        assert (best.q_values == best.values[:, None])[is_greedy].all() == is_optimal


def test_policy_iteration_takes_four_improvements_on_car_rental(figure):
    made = figure("figure_4_2")
    assert len(made.policies) == 5
    assert made.values[[0, 20], [0, 20]] == pytest.approx([421.414, 636.990], abs=1e-3)
    moves = made.policies[-1].reshape(21, 21) - 5
    assert moves[[20, 0, 10], [0, 20, 10]].tolist() == [5, -4, 0]


def test_value_iteration_rises_to_the_gamblers_values(figure):
    made = figure("figure_4_3")
    assert made.values[1][[25, 50, 75]] == pytest.approx([0, 0.4, 0.4])
    assert made.values[2][[24, 25, 75]] == pytest.approx([0, 0.16, 0.64])
    assert (np.diff(list(made.values.values()), axis=0) >= 0).all()
    assert made.values[32] == pytest.approx(made.solution.values, abs=1e-8)
    assert made.values[32][[25, 50, 75]] == pytest.approx([0.16, 0.4, 0.64])
