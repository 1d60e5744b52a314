from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from gym_rlsuite import exact
from gym_rlsuite.rows import RowIndex
from rlsuite_train.grading.layout import layout_of
from rlsuite_train.grading.tables import read_table

LAKE = layout_of(gym.make("FrozenLake-v1"))
ENDS = [5, 7, 11, 12, 15]
Q = np.random.default_rng(0).normal(size=(16, 4))
Q[ENDS] = 0
BEST = Q.argmax(axis=1)
FRAME = pd.DataFrame(Q)
NAMED = FRAME.set_axis(["Left", "Down", "Right", "Up"], axis=1)
UNVISITED = FRAME.mask(FRAME == 0)


def from_text(text, layout=LAKE, kind=None):
    Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(Path("t.csv"), layout, kind)


def from_array(array, layout=LAKE, kind=None):
    np.save("t.npy", array)
    return read_table(Path("t.npy"), layout, kind)


def numpy_text(array, **options):
    np.savetxt("saved.txt", array, **options)
    return Path("saved.txt").read_text()


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
def test_whatever_pandas_writes_gives_the_same_policy(separator, index, header):
    for frame in (FRAME, NAMED, UNVISITED, pd.Series(BEST), pd.DataFrame(BEST.reshape(4, 4))):
        text = frame.to_csv(sep=separator, index=index, header=header)
        assert from_text(text).policy().tolist() == BEST.tolist(), text


FORMS = {
    "savetxt": lambda: numpy_text(Q),
    "savetxt with comments": lambda: numpy_text(Q, delimiter=", ", header="a b", footer="end"),
    "savetxt of actions": lambda: numpy_text(BEST),
    "one line of actions": lambda: numpy_text([BEST], delimiter=",", fmt="%d"),
    "Excel": lambda: "\ufeff" + NAMED.to_csv(lineterminator="\r\n"),
    "decimal commas": lambda: FRAME.to_csv(sep=";", decimal=","),
    "quoted decimal commas": lambda: FRAME.to_csv(decimal=","),
    "a title": lambda: "Größe 4,,,\n,,,\n".encode("cp1252") + FRAME.to_csv(index=False).encode(),
    "empty rows below": lambda: NAMED.to_csv(index=False) + ",,,\n,,,\n\n",
    "empty columns": lambda: NAMED.to_csv(lineterminator=",,\n"),
    "all quoted": lambda: FRAME.to_csv(quoting=1),
    "counted from 1": lambda: FRAME.set_axis(range(1, 17)).set_axis(range(1, 5), axis=1).to_csv(),
    "two indexes": lambda: FRAME.reset_index().to_csv(),
    "sorted by a column": lambda: FRAME.sort_values(2).to_csv(),
    "moved numbered columns": lambda: FRAME[[2, 0, 3, 1]].to_csv(index=False),
    "moved named columns": lambda: NAMED[["Up", "Down", "Left", "Right"]].to_csv(),
    "typographic minus": lambda: NAMED.to_csv().replace("-", "\N{MINUS SIGN}"),
    "brackets in a title": lambda: "Q[s, a]\n" + NAMED.to_csv(),
    "Markdown": lambda: (
        "```\n|"
        + NAMED.to_csv(sep="|", lineterminator="|\n|").replace("\n", "\n|---|---:|\n", 1)[:-1]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them_give_the_same_policy(form):
    assert from_text(FORMS[form]()).policy().tolist() == BEST.tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FRAME[:15].to_csv(index=False), "may be data, or a header"),
        (FRAME[:12].to_csv(), "cut short"),
        (NAMED.to_csv().replace("Right", "Rigth"), "'Rigth' names no state and no action"),
        (FRAME.set_axis(list("ABCD"), axis=1).to_csv(), "'B', 'C', 'D' names no"),
        (NAMED.to_csv().replace("\n0,0.1257302210933933", "\n0,n/a"), "Line 2.*n/a"),
        (NAMED.set_axis(["links", "unten", "rechts", "oben"], axis=1).to_csv(), "'links', 'unten'"),
        (f"{Q}\nPolicy:\n{BEST}", "not one whole list"),
        (pd.DataFrame(BEST.reshape(4, 4)).to_json(), "either way round"),
        ("Order: up down left right\n" + FRAME.to_csv(), "orders the actions"),
        (np.array2string(Q, threshold=9), "cut short by"),
        ((FRAME * np.nan).to_csv(), "only NaN"),
        ("0\n" * 14 + "7\n0\n", "Line 15 is not an action"),
        (NAMED[:15].to_csv(index=False), r"shape \(15, 4\)"),
        (
            FRAME[[0, 1, 2]].to_csv(header=False),
            "counts through the states",
        ),  # an index is no Q-value
        (NAMED.to_csv().replace("\n9,", "\n9,#DIV/0!"), "Line 11.*#DIV/0!"),
        (NAMED.to_csv().replace("\n9,", "\n"), "Line 11 has 4 cells"),
        (NAMED.mask(Q[3, 1] == Q).to_csv(), "Line 5 has a NaN"),
        (NAMED.to_csv().encode("utf-16"), "not UTF-8"),
        ("-1,250\t-999\t-3\t-4\n" * 16, "decimals or thousands"),
        ("x,,Left,Down,Right,Up\n0,0,1,2,3,4\n1,0,4,3,2,1\n", "'x', '' names no state"),
        ("", "is empty"),
        (NAMED[:0].to_csv(), "is empty"),
        ("1,2,3,4\n" * 200_000, "over this env's limit"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_doubtful_or_broken_file_gets_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        from_text(text)


def test_a_racetrack_table_may_come_by_rows_in_its_natural_shape_or_beside_its_observations():
    env = gym.make("Racetrack-v0", track=["S...", "...F"], max_speed=1)
    layout, solution = layout_of(env), exact.solve(env)
    natural = solution.q_values.reshape(4, 2, 3, 3, 9)
    axes = pd.MultiIndex.from_product(map(range, (4, 2, 3, 3)), names=["x", "y", "vx", "vy"])
    shuffled = pd.DataFrame(solution.q_values, axes).sample(frac=1, random_state=0)
    arrays = [solution.q_values, natural, np.asfortranarray(natural), natural.argmax(axis=4)]
    tables = [from_array(each, layout) for each in arrays] + [from_text(shuffled.to_csv(), layout)]
    assert [exact.evaluate(env, each.policy()).regret for each in tables] == [0] * 5
    with pytest.raises(ValueError, match=r"\(72, 9\).*\(x, y, vx \+ 1, vy \+ 1\).*\(4, 2, 3, 3\)"):
        from_array(natural.swapaxes(0, 1), layout)


BEND = gym.make("Racetrack-v0", track=["S..#", "#..#", "#..#", "#..F"], max_speed=2)
PARTS = ["x", "y", "vx", "vy"]


def visited_on_the_bend():
    """The optimal Q-values of every second state, by observation and by row."""
    layout = layout_of(BEND)
    rows = np.flatnonzero(layout.is_used)[::2]
    return (
        RowIndex(BEND.observation_space).observations(rows),
        rows,
        exact.solve(BEND).q_values[rows],
    )


def beside(keys, values):
    return pd.DataFrame(keys, columns=PARTS).join(pd.DataFrame(values))


LISTS = {
    "tuples": lambda o, _, q: pd.DataFrame(q, [str(tuple(k)) for k in o.tolist()]).to_csv(),
    "NumPy's tuples": lambda o, _, q: pd.DataFrame(q, [str(tuple(k)) for k in o]).to_csv(sep=";"),
    "arrays": lambda o, _, q: pd.Series(q.argmax(axis=1), list(map(str, o))).to_csv(),
    "unnamed levels": lambda o, _, q: pd.DataFrame(q, list(o.T)).to_csv(),
    "a column each": lambda o, _, q: pd.DataFrame(q, list(o.T)).T.to_csv(),
    "a column each, as text": lambda o, _, q: pd.DataFrame(q, list(map(str, o))).T.to_csv(),
    "columns": lambda o, _, q: beside(o, q).sample(frac=1, random_state=0).to_csv(),
    "signed": lambda o, _, q: beside(o - [0, 0, 2, 2], q).to_csv(index=False),
    "y first": lambda o, _, q: beside(o, q)[["y", "x", "vy", "vx", *range(9)]].to_csv(index=False),
    "row numbers": lambda _, rows, q: pd.DataFrame(q, rows).to_csv(),
}


@pytest.mark.parametrize("form", LISTS)
def test_a_list_of_visited_states_is_a_table_with_zeros_for_the_rest(form):
    observations, rows, q_values = visited_on_the_bend()
    layout, expected = layout_of(BEND), np.zeros(400)
    expected[rows] = q_values.argmax(axis=1)
    table = from_text(LISTS[form](observations, rows, q_values), layout)
    assert table.policy().tolist() == expected.tolist()
    assert f"lacks {layout.is_used.sum() - len(rows)} of" in table.note


def test_a_whole_table_with_signed_velocities_needs_no_note():
    layout, q_values = layout_of(BEND), exact.solve(BEND).q_values
    signed = RowIndex(BEND.observation_space).observations(np.arange(400)) - [0, 0, 2, 2]
    table = from_text(beside(signed, q_values).to_csv(index=False), layout)
    assert (exact.evaluate(BEND, table.policy()).regret, table.note) == (0, "")


def test_velocities_that_fit_either_way_are_read_so_that_the_start_is_listed():
    layout = layout_of(gym.make("Racetrack-v0", track=["....", ".S..", "...F"], max_speed=1))
    policy = from_text("x,y,vx,vy,action\n1,1,0,0,8\n2,1,1,0,5\n", layout).policy()
    assert np.argwhere(policy.reshape(4, 3, 3, 3)).tolist() == [[1, 1, 1, 1], [2, 1, 2, 1]]


def test_a_blackjack_table_may_be_keyed_by_observations():
    layout = layout_of(gym.make("Blackjack-v1"))
    q_values = np.random.default_rng(0).normal(size=(704, 2))
    best = q_values.argmax(axis=1)
    keys = [(player, dealer, bool(ace)) for player, dealer, ace in np.ndindex(32, 11, 2)]
    policy = pd.Series(best, map(str, keys)).to_csv(header=False)
    for text in (str(dict(zip(keys, q_values, strict=True))), policy):
        assert from_text(text, layout).policy().tolist() == best.tolist()


def test_a_column_beside_a_whole_table_is_skipped_with_a_note():
    table = from_text(NAMED.iloc[::-1].assign(tile="ice").iloc[:, ::-1].assign(n=3).to_csv())
    assert table.policy().tolist() == BEST.tolist()
    assert table.note == "Skipped the column 'tile', 'n'."


def test_unlisted_states_of_a_table_of_probabilities_act_at_random():
    policy = from_text(pd.DataFrame([[0.5, 0.5, 0, 0]] * 3, [0, 4, 8]).to_csv()).policy()
    assert policy[[4, 1]].tolist() == [[0.5, 0.5, 0, 0], [0.25] * 4]


@pytest.mark.parametrize(
    ("states", "cause"),
    [
        (["(0, 0, 2, 2)", "(0, 0, 2, 2)"], r"\(0, 0, 2, 2, 0\) is listed again"),
        (["(0, 0, 2, 2)", "(0, 3, 2, 2)"], r"\(0, 3, 2, 2, 0\).*another env"),  # a wall
        (["(0, 0, 2, 2)", "(7, 0, 2, 2)"], r"\(7, 0, 2, 2, 0\).*another env"),
        (["(0, 0)", "(1, 0)"], "Line 2.*no place"),
    ],
)
def test_a_list_of_states_that_does_not_fit_the_env_gets_its_cause(states, cause):
    with pytest.raises(ValueError, match=cause):
        from_text(pd.DataFrame(np.ones((2, 9)), states).to_csv(), layout_of(BEND))


def test_rows_that_sum_to_1_are_probabilities_even_when_rounded():
    thirds = np.tile([0.33, 0.33, 0.33, 0], (16, 1))
    thirds[ENDS] = 0
    assert np.allclose(from_array(thirds).policy()[0], [1 / 3, 1 / 3, 1 / 3, 0])
    assert from_array(thirds, kind="q-values").policy().tolist() == [0] * 16


def test_q_values_between_0_and_1_are_not_taken_for_probabilities():
    q_values = exact.solve(gym.make("FrozenLake-v1"), 0.99).q_values
    assert from_array(q_values).kind == "q-values"
    with pytest.raises(ValueError, match=r"Row 0.*not probabilities"):
        from_array(q_values, kind="probabilities")


def test_a_table_that_is_mostly_probabilities_is_not_guessed_at():
    table = np.full((16, 4), 0.25)
    table[14] = [0.1, 0.2, 0.9, 0.3]
    with pytest.raises(ValueError, match=r"row 14 does not.*--kind"):
        from_array(table)
    assert from_array(table, kind="q-values").policy()[14] == 2


def saved_forms(q):
    """The texts in which students save the Q-table `q` of the lake, or its policy."""
    frame, best = pd.DataFrame(q), q.argmax(axis=1)
    named = frame.set_axis(NAMED.columns, axis=1)[["Up", "Left", "Right", "Down"]]
    long = named.rename_axis(index="state", columns="action").stack().rename("q").reset_index()
    arrows = np.array(list("←↓→↑"))[best].reshape(4, 4)
    orients = ("columns", "index", "records", "split", "table")
    return [
        *(each.to_json(orient=orient) for each in (frame, named, long) for orient in orients),
        *(each.to_csv(index=i) for each in (long, long.iloc[::-1, ::-1]) for i in (True, False)),
        *(str(each) for each in (q, q.T, q.reshape(4, 4, 4), best, arrows, best.tolist(), named)),
        repr(q.astype(np.float32)),
        repr(defaultdict(lambda: 0, enumerate(q))),
        str({(s, a): q[s, a] for s in np.arange(16) for a in range(4)}),
        str({divmod(s, 4): list(q[s]) for s in range(16)}),
        str({"gamma": 0.9, "q_table": q.tolist(), "rewards": [0] * 99}),
        "\n".join(f"State {s}: {row}" for s, row in enumerate(q)),
        "\n".join(map("".join, arrows)),
        named.T.to_csv(),
        frame.T.to_csv(index=False),
        named.add_prefix("Q_").assign(visits=7).to_csv(sep=";", decimal=","),
        named.rename(columns=lambda name: name[0]).to_csv(),
        frame.add_prefix("a").to_csv(),
        pd.DataFrame({"x": np.arange(16) % 4, "y": np.arange(16) // 4, "action": best}).to_csv(),
        numpy_text(best + 1),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_every_layout_of_a_random_table_gives_its_policy(seed):
    q = np.random.default_rng(seed).normal(size=(16, 4))
    q[:4] += 9 * np.eye(4)[::-1]  # every action is taken somewhere
    for text in saved_forms(q):
        assert (from_text(text).policy() == q.argmax(axis=1))[LAKE.is_used].all(), text


def test_a_workbook_and_an_archive_give_the_part_named_q():
    with pd.ExcelWriter("t.xlsx") as book:
        pd.Series(range(99)).to_excel(book, sheet_name="rewards")
        NAMED.iloc[::-1, ::-1].to_excel(book, sheet_name="Q")
    np.savez("t.npz", visits=-Q, q=Q)
    for name in ("t.xlsx", "t.npz"):
        assert read_table(Path(name), LAKE).policy().tolist() == BEST.tolist()
    np.savez("t.npz", Q, -Q)
    with pytest.raises(ValueError, match="may be the table"):
        read_table(Path("t.npz"), LAKE)


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
def test_randomly_damaged_files_are_read_or_refused_but_never_crash(suffix):
    np.save("whole.npy", Q)
    FRAME.to_csv("whole.csv")
    whole, rng, path = (
        Path("whole" + suffix).read_bytes(),
        np.random.default_rng(0),
        Path("t" + suffix),
    )
    refusals = 0
    for _ in range(200):
        cut = rng.integers(len(whole) // 3)
        junk = bytes(rng.choice(list(b'0,;"\n-e. ()\xff'), rng.integers(4)).tolist())
        path.write_bytes(whole[:cut] + junk + whole[cut + rng.integers(30) :])
        try:
            assert read_table(path, LAKE).policy().shape == (16,)
        except ValueError:
            refusals += 1
    assert refusals > 50


RIVER = layout_of(gym.make("RiverSwim-v0"))
SWIM = [1, 0, 1, 1, 0, 1]


@pytest.mark.parametrize("order", [range(6), [3, 0, 5, 1, 2, 4]])
@pytest.mark.parametrize("first", [0, 1])
def test_states_beside_their_actions_are_not_the_q_values_of_two_actions(order, first):
    pairs = np.array([(state + first, SWIM[state]) for state in order])
    for table in (from_array(pairs, RIVER), from_text(numpy_text(pairs, fmt="%d"), RIVER)):
        assert (table.kind, table.policy().tolist()) == ("actions", SWIM)


def test_states_beside_their_values_are_read_or_else_refused():
    values = pd.Series([5.0, 7, 9, 11, 13, 15])
    table = from_text(values.to_string(), RIVER)
    assert (table.kind, table.numbers.ravel().tolist()) == ("values", values.tolist())
    with pytest.raises(ValueError, match="counts through the states"):
        from_array(np.c_[range(6), values], RIVER)
    assert from_array(np.c_[range(6), values], RIVER, "q-values").policy().tolist() == [1] * 6


def test_another_part_that_may_order_the_states_is_not_ignored():
    np.savez("t.npz", q=Q, visited=np.arange(16)[::-1])
    with pytest.raises(ValueError, match="may give the order of the states"):
        read_table(Path("t.npz"), LAKE)


def own_env(n_states, actions):
    """A ring in which each action pays its number. Plain numbers give it no names for them."""
    moves = {
        state: {each: [(1.0, (state + 1) % n_states, at, False)] for at, each in enumerate(actions)}
        for state in range(n_states)
    }
    return layout_of(exact.FiniteEnv(exact.FiniteMDP.from_transitions(moves, start=0)))


CASH_OUT = np.c_[np.arange(7.0), [1.5, 1.9, 2.4, 3.1, 3.9, 4.7, 4.7]]  # stopping in x pays x


@pytest.mark.parametrize("names", [["stop", "go"], ["A", "B"], ["Q", "C"], ["Q_stop", "Q_go"]])
@pytest.mark.parametrize("index", [True, False])
def test_q_values_under_unknown_names_are_not_states_beside_their_values(names, index):
    text = pd.DataFrame(CASH_OUT, columns=names).to_csv(index=index)
    with pytest.raises(ValueError, match="has no names for them: use the numbers"):
        from_text(text, own_env(7, range(2)))


def test_whole_numbers_beside_values_are_states_and_a_note_says_so():
    text = pd.DataFrame({"stock": range(7), "worth": CASH_OUT[:, 1]}).to_csv()
    table = from_text(text, own_env(7, range(2)))
    assert (table.kind, table.numbers[:, 0].tolist()) == ("values", CASH_OUT[:, 1].tolist())
    assert "Took 'stock' as the states" in table.note


@pytest.mark.parametrize(
    ("actions", "names"),
    [
        (["stop", "go on"], ["stop", "go on"]),
        (["stop", "go on"], ["Q_Stop", "Q_go_on"]),
        (range(2), ["order_0", "order_1"]),
        (range(2), ["arm 1", "arm 2"]),
    ],
)
def test_columns_may_have_the_envs_own_names_or_be_counted(actions, names):
    text = pd.DataFrame(CASH_OUT, columns=names).iloc[:, ::-1].to_csv()
    assert from_text(text, own_env(7, actions)).numbers.tolist() == CASH_OUT.tolist()


def test_with_as_many_actions_as_states_a_long_table_must_say_which_is_which():
    q, layout = Q[:4], own_env(4, range(4))
    long = pd.DataFrame([(a, s, q[s, a]) for s in range(4) for a in range(4)])
    for header in (["order", "stock", "q"], ["order", "state", "q"]):
        with pytest.raises(ValueError, match=r"name (that column|it) action"):
            from_text(long.to_csv(index=False, header=header), layout)
    for header in (["action", "stock", "q"], ["action", "state", "q"]):
        table = from_text(long.to_csv(index=False, header=header), layout)
        assert table.numbers.tolist() == q.tolist()


def test_an_array_with_the_shape_of_q_values_is_chosen_over_a_longer_one():
    np.savez("t.npz", q_learning=Q, returns=np.linspace(0, 1, 500))
    assert read_table(Path("t.npz"), LAKE).policy().tolist() == BEST.tolist()


def test_a_grid_of_initials_needs_no_spaces():
    policy = from_text("DRDL\nDHDH\nRDDH\nHRRG\n").policy()
    assert policy[LAKE.is_used].tolist() == [1, 2, 1, 0, 1, 1, 2, 1, 1, 2, 2]


@pytest.mark.parametrize("line", ["State {} -> {}", "{} => {}", "state {} -> action {}"])
def test_an_arrow_may_lead_from_a_state_to_its_action(line):
    text = "\n".join(line.format(*pair) for pair in reversed(list(enumerate(BEST))))
    assert from_text(text).policy().tolist() == BEST.tolist()


def test_a_grid_for_an_env_that_shows_none_is_refused_with_the_remedy():
    np.save("t.npy", np.zeros((3, 3, 2)))
    with pytest.raises(ValueError, match="needs an env with a geometry"):
        read_table(Path("t.npy"), own_env(9, range(2)))
