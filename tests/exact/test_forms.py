"""MDPs as people have them: arrays, names, float32, and entries left out."""

import dataclasses
import re

import numpy as np
import pytest
from scipy import sparse

from gym_rlsuite import exact
from gym_rlsuite.exact import RESTART, FiniteMDP

# pymdptoolbox's forest
P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
R = np.array([[0, 0], [0, 1], [4, 2]])
BY_STATE = P.transpose(1, 0, 2)
BY_MOVE = np.repeat(R.T[:, :, None], 3, axis=2)


def refuses(message):
    return pytest.raises(ValueError, match=re.escape(message))


@pytest.mark.parametrize(
    "arguments",
    [
        (P, R),
        (P.tolist(), R.T),
        (P.astype(np.float32), BY_MOVE),
        (BY_STATE, R),
        (BY_STATE, BY_MOVE.transpose(1, 0, 2)),
        (sparse.coo_array(P), sparse.csr_array(R)),
        ([*map(sparse.csr_matrix, P)], [*map(sparse.csr_matrix, BY_MOVE)]),
        (sparse.csr_array(BY_STATE.reshape(6, 3)), R.ravel(), "state-action"),
    ],
)
def test_every_layout_of_the_forest_has_its_values(arguments):
    values = exact.solve(FiniteMDP.from_arrays(*arguments), 0.9).values
    assert values == pytest.approx([26.244, 29.484, 33.484])


def test_the_order_is_required_where_the_shape_fits_both():
    moves, rewards = [[[1, 0], [1, 0]], [[0, 1], [0, 1]]], [0, 1]
    with refuses("fits both orders"):
        FiniteMDP.from_arrays(moves, rewards)
    for order, expected in {"action-state": [1, 2], "state-action": [0, 2]}.items():
        mdp = FiniteMDP.from_arrays(moves, rewards, order)
        assert exact.solve(mdp, 0.5).values == pytest.approx(expected)


def test_minus_infinity_masks_an_action_whatever_its_probabilities():
    moves = [[[0.5, 0.5], [0, 1]], [[0, 1], [0.2, 0.2]]]  # Puterman's example 3.1.1
    mdp = FiniteMDP.from_arrays(moves, [[5, 10], [-1, -np.inf]], "state-action")
    assert mdp.action_mask.tolist() == [[True, True], [True, False]]
    assert exact.solve(mdp, 0.95).values == pytest.approx([-60 / 7, -20])


def test_a_state_that_holds_and_pays_nothing_ends_the_episode():
    env = exact.FiniteEnv(FiniteMDP.from_arrays([[[0, 1], [0, 1]]], [3, 0]))
    env.reset(seed=0)
    assert env.step(0)[:3] == (1, 3, True)


def test_a_state_with_no_moves_still_pays_its_reward():
    mdp = FiniteMDP.from_arrays([[[0, 1], [0, 0]]], [-0.25, 1])
    assert exact.solve(mdp).values.tolist() == [0.75, 1]


def test_names_are_numbered_in_order_and_missing_actions_are_masked():
    table = {
        "home": {"walk": [(1, (2, 3), -1, False)], "fly": [(1, "away", -9, True)]},
        (2, 3): {"walk": [(0.5, -1, -1, False), (0.5, RESTART, -1, False)]},
        -1: {},
    }
    mdp = FiniteMDP.from_transitions(table, start={"home": 1})
    assert (mdp.state_names, mdp.action_names) == (("home", (2, 3), -1, "away"), ("walk", "fly"))
    assert exact.solve(mdp).values == pytest.approx([-4, -3, 0, 0])
    assert mdp.action_mask[1].tolist() == [True, False]
    assert FiniteMDP.from_transitions(table, start=(2, 3)).start.tolist() == [0, 1, 0, 0]


def test_numbers_stand_for_themselves_in_any_order():
    table = {1: {1: [(1, 0, 4, True)], 0: [(1, 0, 3, True)]}, 0: {0: [], 1: []}}
    assert exact.solve(FiniteMDP.from_transitions(table)).q_values.tolist() == [[0, 0], [3, 4]]


def test_float32_probabilities_are_made_to_sum_to_1():
    mdp = FiniteMDP.from_transitions([[[(p, 0, 1, False) for p in np.float32([0.1, 0.8, 0.1])]]])
    assert exact.optimal_return(mdp, 0.99) == pytest.approx(100, abs=1e-9)


def test_a_masked_action_with_no_outcomes_stays_put_and_pays_the_lowest_reward():
    mdp = FiniteMDP.from_transitions([[[(1, 0, -2, True)], []]], action_mask=[[1, 0]])
    assert exact.policy_return(mdp, [1], time_limit=3) == -6


def test_a_masked_action_needs_no_outcomes():
    mdp = FiniteMDP.from_transitions([[[(1, 0, 1, False)], []]], action_mask=[[1, 0]])
    assert exact.optimal_return(mdp, 0.9) == pytest.approx(10)


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ((1, 0.6, 0, False), "leads to no state: 0.6"),
        ((1, -1, 0, False), "leads to no state: -1. For a restart, use exact.RESTART"),
        ((1, "hoem", 0, False), "leads to no state: hoem"),
        ((0.99, "home", 0, False), "has probabilities that do not sum to 1, but to 0.99"),
    ],
)
def test_a_fault_is_shown_with_its_state_action_and_value(outcome, message):
    with refuses(f"Action 'go' in state 'home' {message}"):
        FiniteMDP.from_transitions({"home": {"go": [outcome]}})


def test_broken_arrays_are_refused():
    with refuses("Action 0 in state 0 has probabilities that do not sum to 1, but to 0.5"):
        FiniteMDP.from_arrays(P / 2, R)
    with refuses("minus infinity for every action in state 1"):
        FiniteMDP.from_arrays(P, [0, -np.inf, 0])
    with refuses("R must have shape (3, 2)"):
        FiniteMDP.from_arrays(P, R[:2])
    with refuses("does not fit state-action"):
        FiniteMDP.from_arrays(P, R, "state-action")
    for value in (0.5, 1, 2**32):
        with refuses(f"leads to no state: {value}"):
            dataclasses.replace(FiniteMDP.from_arrays([[[1]]], [1]), next_state=[value])


def test_the_reward_of_a_move_that_cannot_happen_masks_nothing():
    rewards = np.where(P > 0, BY_MOVE, -np.inf)
    rewards[1, 2] = -np.inf
    mdp = FiniteMDP.from_arrays(P, rewards)
    assert mdp.action_mask.tolist() == [[True, True], [True, True], [True, False]]
    assert exact.solve(mdp, 0.9).values == pytest.approx([26.244, 29.484, 33.484])


def test_none_does_not_end_an_episode():
    mdp = FiniteMDP.from_transitions([[[(1, 1, 1, None)]], [[(1, 1, 1, True)]]])
    assert exact.optimal_return(mdp) == 2
