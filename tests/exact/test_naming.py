"""Policies on an MDP whose states or actions have names."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from gym_rlsuite import exact, plot
from gym_rlsuite.exact import FiniteEnv, FiniteMDP
from rlsuite_agents import PolicyIteration, TDPrediction


def machine(states, actions=(0, 1)):
    """It wears out in two steps, earning 10 and 6, and costs 5 to replace. Then it is sold."""
    (new, worn, broken), (run, replace) = states, actions
    sale = [(1, "sold", -5, True)] if isinstance(new, str) else [(1, new, -5, True)]
    return FiniteMDP.from_transitions(
        {
            new: {run: [(1, worn, 10, False)], replace: sale},
            worn: {run: [(1, broken, 6, False)], replace: sale},
            broken: {run: [(1, broken, -1, False)], replace: sale},
        }
    )


WORDS, VERBS = ("new", "worn", "broken"), ("run", "replace")
CELLS, MOVES = ((0, 0), (0, 1), (1, 1)), ((0, 1), (5, 0))
BEST = dict(zip(WORDS, ["run", "run", "replace"], strict=True))
Q = np.array([[1, 0], [1, 0], [0, 1], [0, 0]])
FORMS = {
    "a name to a number": (WORDS, (0, 1), lambda state: int(state == "broken")),
    "a name to a name": (WORDS, VERBS, lambda state: "replace" if state == "broken" else "run"),
    "a lookup without the end": (WORDS, VERBS, lambda state: BEST[state]),
    "a number to a number": (WORDS, VERBS, lambda seen: int(seen == 2)),
    "a Q-table": (WORDS, VERBS, lambda seen: Q[seen].argmax()),
    "probabilities": (WORDS, VERBS, lambda seen: Q[seen]),
    "named probabilities": (WORDS, VERBS, lambda state: {BEST[state]: 1.0}),
    "a dict": (WORDS, VERBS, BEST),
    "a series": (WORDS, VERBS, pd.Series(BEST)[::-1]),
    "a series by number": (WORDS, VERBS, pd.Series([0, 0, 1, 0])),
    "cells": (CELLS, MOVES, lambda cell: MOVES[cell[0]]),
    "a Q-table among cells": (CELLS, MOVES, lambda seen: Q[seen].argmax()),
    "a lookup from 1": ((1, 2, 3), (0, 1), lambda state: {1: 0, 2: 0, 3: 1}[state]),
    "a Q-table among levels": ((1, 2, 3), (0, 1), lambda seen: Q[:3][seen].argmax()),
    "a dict from 1": ((1, 2, 3), (0, 1), {3: 1, 2: 0, 1: 0}),
    "actions from 1": ((0, 1, 2), (1, 2), lambda state: 2 if state == 2 else 1),
    "their numbers": ((0, 1, 2), (1, 2), lambda state: int(state == 2)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_policy_goes_by_names_or_by_numbers_as_it_is_written(form):
    states, actions, policy = FORMS[form]
    assert exact.state_values(machine(states, actions), policy)[:3] == pytest.approx([11, 1, -5])


def test_a_function_that_fits_both_the_names_and_the_numbers_is_refused():
    mdp = machine((1, 2, 3))

    def policy(state):
        return int(state == 3)

    with pytest.raises(ValueError, match="may take a state's name, such as 1, or its number"):
        exact.policy_return(mdp, policy)
    assert exact.policy_return(mdp, {state: policy(state) for state in mdp.state_names}) == 11
    assert exact.policy_return(mdp, lambda _: 1) == -5


def test_an_action_that_is_one_name_and_another_number_is_refused():
    mdp = machine((0, 1, 2), (1, 2))
    with pytest.raises(ValueError, match=r"may be names among \[1, 2\], or their numbers"):
        exact.policy_return(mdp, lambda _: 1, time_limit=3)
    assert exact.policy_return(mdp, lambda _: {1: 1.0}, time_limit=3) == 15


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (lambda state: "repalce" if state == "broken" else "run", "gives 'repalce'"),
        (lambda state: np.random.choice(VERBS) if state == "new" else "run", "different answers"),
        ({"new": "run", "worn": "run"}, "lacks the state 'broken'"),
        (lambda _: {"run": 0.5}, "sum to 1"),
    ],
)
def test_a_fault_in_a_named_policy_is_named(policy, cause):
    with pytest.raises(ValueError, match=cause):
        exact.policy_return(machine(WORDS, VERBS), policy)


def test_agents_and_plots_read_names_too():
    env = FiniteEnv(machine(WORDS, VERBS))
    model = TDPrediction("TabularPolicy", env, target_policy=BEST.get, gamma=1, seed=0)
    assert model.learn(30_000).state_values([0, 1, 2]) == pytest.approx([11, 1, -5], abs=0.01)
    planner = PolicyIteration("TabularPolicy", env, initial_policy=BEST, gamma=0.9).learn(100)
    assert exact.policy_return(env, planner) == 11
    texts = [[t.get_text() for t in plot.policy(env, each).texts] for each in (BEST, [0, 0, 1, 0])]
    assert texts[0] == texts[1] != []


def test_a_dict_goes_by_observations_and_its_default_hides_no_other_keys():
    lake, cards = gym.make("FrozenLake-v1"), gym.make("Blackjack-v1")
    best = exact.solve(lake).policy
    on_ice = {state: best[state] for state in range(16) if state not in (5, 7, 11, 12, 15)}
    assert exact.policy_return(lake, on_ice) == exact.policy_return(lake, best)
    hits = {seen: int(seen[0] < 17) for seen in np.ndindex(32, 11, 2)}
    assert exact.policy_return(cards, hits) == exact.policy_return(cards, lambda seen: seen[0] < 17)
    with pytest.raises(ValueError, match="lacks the state 0"):
        exact.policy_return(lake, defaultdict(int, {divmod(s, 4): best[s] for s in range(16)}))
