"""Tables for envs whose spaces do not count from 0, or whose parts have no names."""

import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from gym_rlsuite import exact
from rlsuite_train.grading.layout import layout_of
from rlsuite_train.grading.table_grade import policy_notes
from rlsuite_train.grading.tables import read_table
from rlsuite_train.metrics import Score

PAIRS = list(itertools.product((1, 2, 3), (1, 2, 3)))
SPACES = {
    "tuple from 1": (Tuple([Discrete(5, start=1), Discrete(3, start=1)]), tuple),
    "vector from 1": (MultiDiscrete([3, 3], start=[1, 1]), np.array),
    "vector from 0": (MultiDiscrete([4, 4]), np.array),
    "box": (Box(0, 9, (2,), np.int64), np.array),
}


class Quiz(gym.Env):
    """One question, which pays 1 for `answer`. The first action is never right."""

    def __init__(self, space, observe, first=0, questions=PAIRS):
        self.observation_space, self.action_space = space, Discrete(3, start=first)
        self.observe, self.first, self.questions = observe, first, questions

    def answer(self, question):
        return self.first + 1 + int(question[0] > question[-1] or question == (2,))

    def row(self, question):
        return [float(self.first + at == self.answer(question)) * 5 for at in range(3)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.asked = self.questions[self.np_random.integers(len(self.questions))]
        return self.observe(self.asked), {}

    def step(self, action):
        return self.observe(self.asked), float(action == self.answer(self.asked)), True, False, {}


def graded(env, text):
    Path("table.txt").write_text(str(text))
    table = read_table(Path("table.txt"), layout_of(env))
    return exact.policy_return(env, table.policy()), table.note


def csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


@pytest.mark.parametrize("first", [0, 1, -1])
@pytest.mark.parametrize("space", SPACES)
def test_a_perfect_table_is_perfect_in_every_form(space, first):
    env, shuffled = Quiz(*SPACES[space], first), PAIRS[4:] + PAIRS[:4][::-1]
    forms = [
        {pair: env.row(pair) for pair in shuffled},
        {pair: env.answer(pair) for pair in shuffled},
        {(pair, first + at): q for pair in shuffled for at, q in enumerate(env.row(pair))},
        csv("x,y,a0,a1,a2", [(*pair, *env.row(pair)) for pair in shuffled]),
        csv("a0,a1,a2,row,col", [(*env.row(pair), *pair) for pair in shuffled]),
        csv(f"x,y,{first},{first + 1},{first + 2}", [(*each, *env.row(each)) for each in shuffled]),
        csv("x,y,action", [(*pair, env.answer(pair)) for pair in shuffled]),
    ]
    assert [graded(env, form)[0] for form in forms] == pytest.approx([1] * len(forms))


def test_a_boxs_number_is_its_observation_and_not_its_row():
    env = Quiz(Box(0, 9, (1,), np.int64), np.array, questions=[(1,), (2,), (3,)])
    assert graded(env, {n: env.row((n,)) for n in (3, 1, 2)}) == (pytest.approx(1), "")


def test_a_dicts_parts_go_by_their_names_or_are_refused():
    space = Dict(row=Discrete(4), col=Discrete(4))
    env = Quiz(space, lambda pair: {"row": pair[0], "col": pair[1]})
    as_given = [(*pair, *env.row(pair)) for pair in PAIRS]
    assert graded(env, csv("row,col,a0,a1,a2", as_given)) == (pytest.approx(1), "")
    turned = [(*pair[::-1], *env.row(pair)) for pair in PAIRS]
    assert graded(env, csv("col,row,a0,a1,a2", turned)) == (pytest.approx(1), "")
    with pytest.raises(ValueError, match="columns named"):
        graded(env, {pair: env.row(pair) for pair in PAIRS})


def test_a_dicts_table_without_labels_goes_by_its_axes_or_is_told_the_order():
    pairs = list(itertools.product(range(3), range(5)))
    space = Dict({"row": Discrete(3), "col": Discrete(5)})  # which Gymnasium sorts
    env = Quiz(space, lambda pair: {"row": pair[0], "col": pair[1]}, questions=pairs)
    grid = np.reshape([env.row(pair) for pair in pairs], (3, 5, 3))
    for table in (grid, grid.swapaxes(0, 1)):
        assert graded(env, table.tolist()) == (pytest.approx(1), "")
        assert exact.policy_return(env, table.argmax(axis=2)) == pytest.approx(1)

    np.save("flat.npy", grid.reshape(15, 3))
    table = read_table(Path("flat.npy"), layout := layout_of(env))
    assert table.note.endswith("in rising order of col, then row.")
    earned = exact.policy_return(env, table.policy())
    (note,) = policy_notes(table, env, layout, Score(earned, 1, 1 - earned))
    assert note == "With the parts in another order it would score 1.000000."


def test_a_key_beside_x_and_y_is_a_part_of_the_state():
    questions = [(*pair, key) for pair in PAIRS for key in (1, 2)]
    env = Quiz(MultiDiscrete([4, 4, 3]), np.array, questions=questions)
    earned, note = graded(env, csv("x,y,key,a0,a1,a2", [(*q, *env.row(q)) for q in questions]))
    assert earned == pytest.approx(1)
    assert note == "Took 'x', 'y', 'key' as the observation's parts, in that order."


@pytest.mark.parametrize(
    ("header", "cause"), [("x,y", "no geometry"), ("first,second", "put them first")]
)
def test_columns_that_may_name_the_states_are_never_skipped(header, cause):
    env = Quiz(Discrete(9), lambda pair: 3 * pair[1] + pair[0] - 4)
    with pytest.raises(ValueError, match=cause):
        graded(env, csv(f"a0,a1,a2,{header}", [(*env.row(pair), *pair) for pair in PAIRS]))


def test_a_comment_that_is_longer_than_a_row_is_no_header():
    env = Quiz(Discrete(3), lambda question: question[0] - 1, questions=[(1,), (2,), (3,)])
    rows = [env.row((n,)) for n in (1, 2, 3)]
    assert graded(env, csv("#note,p,q,r", rows))[0] == pytest.approx(1)
