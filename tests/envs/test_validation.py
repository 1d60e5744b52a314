import dataclasses
import pickle
import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from gym_rlsuite import checks
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.rows import RowIndex
from gym_rlsuite.twins import inspect_env

END = [(1.0, 0, 1.0, True)]


def refuses(message):
    return pytest.raises(ValueError, match=re.escape(message))


@pytest.mark.parametrize(
    ("outcomes", "fault"),
    [
        ([], "has no outcome"),
        ([(0.9, 0, 0.0, False)], "has probabilities that do not sum to 1"),
        ([(np.nan, 0, 0.0, False)], "has probabilities that do not sum to 1"),
        ([(1.5, 0, 0.0, False), (-0.5, 1, 0.0, False)], "has a negative probability"),
        ([(1.0, 0, np.inf, False)], "has a reward that is not finite"),
        ([(1.0, 2, 0.0, False)], "leads to no state"),
        ([(1.0, -2, 0.0, False)], "leads to no state"),
    ],
)
def test_a_broken_outcome_is_named_by_its_state_and_action(outcomes, fault):
    with refuses(f"Action 0 in state 1 {fault}"):
        FiniteMDP.from_transitions([[END, END], [outcomes, END]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([[]], "at least one state"),
        ([[[END], [END, END]]], "the same actions in each"),
        ([[[[(1.0, 0, 0.0)]]]], "Each outcome must be"),
        ([[[END]], 1], "start must be a state below 1"),
        ([[[END], [END]], [0.5, 0.4]], "or sum to 1"),
        ([[[END], [END]], 0, [[True], [False]]], "allows no action in state 1"),
        ([[[END]], 0, [True]], "action_mask must have shape (1, 1)"),
    ],
)
def test_a_broken_mdp_is_refused(arguments, message):
    with refuses(message):
        FiniteMDP.from_transitions(*arguments)


def test_arrays_of_the_wrong_length_are_refused():
    mdp = FiniteMDP.from_transitions([[END], [END]])
    with refuses("reward must have shape (2,), not (1,)"):
        dataclasses.replace(mdp, reward=[0.0])
    with refuses("offsets must begin at 0"):
        dataclasses.replace(mdp, offsets=[1, 2, 3])


def test_a_model_stays_read_only_through_pickling():
    mdp = pickle.loads(pickle.dumps(FiniteMDP.from_transitions([[END]])))
    with refuses("read-only"):
        mdp.reward[0] = 2.0


@pytest.mark.parametrize(
    ("space", "observation", "row", "outside"),
    [
        (spaces.Discrete(4, start=-1), 2, 3, 3),
        (spaces.MultiDiscrete([2, 3], start=[5, -1]), np.array([6, 0]), 4, np.array([4, 0])),
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2, start=1)]), (2, 1), 4, (0, 3)),
    ],
)
def test_rows_follow_c_order_from_the_start_of_the_space(space, observation, row, outside):
    index = RowIndex(space)
    assert index.row(observation) == index.rows([observation])[0] == row
    assert index.rows(index.observations(np.arange(index.n_rows))).tolist() == [
        *range(index.n_rows)
    ]
    with refuses("outside the space"):
        index.row(outside)
    with refuses("outside the space"):
        index.rows([observation, outside])


def test_a_continuous_space_has_no_rows_and_the_message_says_what_to_use():
    with refuses("LinearPolicy"):
        RowIndex(spaces.Box(0, 1))


@pytest.mark.parametrize("value", [-0.1, 1.5, np.nan, True, "0.5", None])
def test_a_bad_number_gets_the_allowed_range(value):
    with refuses(f"gamma must be a number in [0, 1], not {value!r}"):
        checks.number("gamma", value, 0, 1)


def test_open_ends_are_refused_and_shown_as_open():
    for value in (0, np.inf):
        with refuses("rate must be a number in (0, inf)"):
            checks.number("rate", value, 0, above=True)


@pytest.mark.parametrize("value", [0, 2.5, 2_001, np.inf, True, "3"])
def test_a_bad_integer_gets_the_allowed_range(value):
    with refuses(f"n must be a whole number from 1 to 2,000, not {value!r}"):
        checks.integer("n", value, 1, 2_000)


def test_numpy_scalars_and_whole_floats_become_plain_numbers():
    values = (
        checks.integer("n", 1e6),
        checks.integer("n", np.int8(3)),
        checks.number("x", np.int8(1)),
    )
    assert repr(values) == "(1000000, 3, 1.0)"


def test_a_bad_choice_gets_the_nearest_one_and_a_short_list():
    with refuses("Unknown crash 'Hars'. Did you mean 'harsh'? The choices are 'mild', 'harsh'."):
        checks.choice("crash", "Hars", ["mild", "harsh"])
    assert checks.suggestion("zzz", ["a", "b"]) == "The choices are 'a', 'b'."
    assert checks.suggestion("nam29", [f"name{n}" for n in range(30)]) == "Did you mean 'name29'?"


def test_without_a_word_on_success_the_best_paid_ending_is_one():
    goal, pit, at_rest = (1, 1, -1, True), (1, 1, -100, True), (1, 1, 0, True)
    mdp = FiniteMDP.from_transitions([[[goal], [pit]], [[at_rest], [at_rest]]])
    assert mdp.success[:2].tolist() == [True, False]


@pytest.mark.parametrize(
    ("env_id", "name"),
    [
        ("Racetrack-L-mild-v0", "failure_probability"),
        ("CliffWalking-classic-v0", "slip"),
        ("Maze-v0", "maze_seed"),
        ("Banana-v0", "n_yellow"),
    ],
)
def test_setting_what_is_built_into_an_env_is_an_error(env_id, name):
    env, message = gym.make(env_id), f"builds {name} into its rules"
    for target in (env.unwrapped, gym.make_vec(env_id, 2)):
        with pytest.raises(AttributeError, match=message):
            setattr(target, name, 0.5)
    setattr(env, name, 0.5)  # on Gymnasium's wrapper, which takes anything
    with pytest.raises(AttributeError, match=message):
        inspect_env(env)


def test_an_unknown_reset_option_is_an_error():
    for env in (gym.make("Maze-v0"), gym.make_vec("Maze-v0", 2)):
        env.reset(options={})
        with pytest.raises(ValueError, match="start"):
            env.reset(options={"start": 3})


def test_a_state_set_by_hand_cannot_crash_the_kernels():
    env = gym.make("Racetrack-L-mild-v0").unwrapped
    env.reset(seed=0)
    with pytest.raises(ValueError, match="shape"):
        env.state = 5
    env.state = [10**9, 0]
    with pytest.raises(IndexError, match="no state"):
        env.step(0)
