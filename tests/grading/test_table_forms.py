"""However a random table is saved, it is read as its owner plays it, or refused."""

import csv
import functools
import io
import json
import pprint
from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from gym_rlsuite import exact
from rlsuite_train.grading.layout import layout_of
from rlsuite_train.grading.tables import read_table

LAKE_MOVES, CLIFF_MOVES = ["left", "down", "right", "up"], ["up", "right", "down", "left"]
ENVS = {  # the id, its arguments, the shape in which students keep the states, and the actions
    "lake": ("FrozenLake-v1", {}, (4, 4), LAKE_MOVES),
    "big lake": ("FrozenLake-v1", {"map_name": "8x8"}, (8, 8), LAKE_MOVES),
    "square": ("FrozenLake-v1", {"desc": ["SF", "FG"]}, (2, 2), LAKE_MOVES),
    "cliff": ("CliffWalking-v1", {}, (4, 12), CLIFF_MOVES),
    "taxi": ("Taxi-v4", {}, (500,), ["south", "north", "east", "west", "pickup", "dropoff"]),
    "track": (
        "Racetrack-v0",
        {"track": ["S...", "#..F"], "max_speed": 1},
        (4, 2, 3, 3),
        [str((ax, ay)) for ax in (-1, 0, 1) for ay in (-1, 0, 1)],
    ),
}
ARROWS = {"left": "←", "down": "↓", "right": "→", "up": "↑"}


@functools.cache
def env_and_layout(name):
    env = gym.make(ENVS[name][0], **ENVS[name][1])
    return env, layout_of(env)


class Student:
    """The owner of a random Q-table, in the shapes that they may hold it in."""

    def __init__(self, name, seed):
        (self.env, self.layout), (*_, self.shape, self.names) = env_and_layout(name), ENVS[name]
        self.rng, size = np.random.default_rng(seed), (np.prod(self.shape), len(self.names))
        self.q = [
            self.rng.normal(size=size).round(5),
            -self.rng.integers(0, 4, size),  # whole numbers, with ties
            -self.rng.uniform(1, 90, size).round(2),  # where a missing 0 would be the best
        ][seed % 3]
        used = np.flatnonzero(self.layout.is_used)
        self.q[~self.layout.is_used] = 0
        self.best = self.q.argmax(axis=1)
        self.visited = self.rng.permutation(used).tolist()
        self.frame = pd.DataFrame(self.q)
        self.named = self.frame.set_axis(self.names, axis=1).iloc[:, ::-1]
        self.triples = [(s, a, value.item()) for (s, a), value in np.ndenumerate(self.q)]
        self.long = pd.DataFrame(self.triples, columns=["state", "action", "q_value"])
        self.by_state = {s: self.q[s].tolist() for s in self.visited}
        self.by_name = {s: dict(self.named.loc[s].items()) for s in self.visited}
        self.by_cell = {self.cell(s): self.q[s].tolist() for s in self.visited}
        self.words = np.array(self.names)[self.best]
        self.grid = self.best.reshape(self.shape)

    def cell(self, state):
        cell = tuple(map(int, np.unravel_index(state, self.shape)))
        return cell if len(cell) > 1 else state

    def drawn(self, symbols=ARROWS, elsewhere=None):
        cells = np.array([symbols[word] for word in self.words], object)
        if elsewhere:
            cells[~self.layout.is_used] = elsewhere
        return cells.reshape(self.shape)

    def beside_cells(self, frame):
        parts = ["row", "col"] if len(self.shape) == 2 else ["x", "y", "vx", "vy"]
        return frame.set_axis(pd.MultiIndex.from_product(map(range, self.shape), names=parts))


def savetxt(array, **options):
    np.savetxt(text := io.StringIO(), array, **options)
    return text.getvalue()


def written(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def printed(thing):
    with np.printoptions(threshold=10**6):
        return str(thing)


def lines(rows, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def saved(save, suffix, *arrays, **options):
    save(path := Path("saved" + suffix), *arrays, **options)
    return path


ANY_ENV = {
    "npy": lambda s: saved(np.save, ".npy", s.q),
    "npy, natural": lambda s: saved(np.save, ".npy", s.q.reshape(*s.shape, -1)),
    "npy of actions": lambda s: saved(np.save, ".npy", s.best),
    "npy of words": lambda s: saved(np.save, ".npy", s.words),
    "npz": lambda s: saved(np.savez, ".npz", s.q),
    "npz with more": lambda s: saved(np.savez, ".npz", rewards=np.ones(999), Q=s.q, gamma=0.9),
    "xlsx": lambda s: saved(s.frame.to_excel, ".xlsx"),
    "xlsx, named": lambda s: saved(s.named.to_excel, ".xlsx", index=False),
    "xlsx, long": lambda s: saved(s.long.set_index(["state", "action"]).to_excel, ".xlsx"),
    "savetxt": lambda s: savetxt(s.q),
    "savetxt, header": lambda s: savetxt(s.named, delimiter=";", header=";".join(s.named)),
    "savetxt, title": lambda s: savetxt(s.q, delimiter=",", header="Q-table, 5000 episodes"),
    "savetxt, actions": lambda s: savetxt(s.best, fmt="%d"),
    "savetxt, long": lambda s: savetxt(s.long, header="state action value"),
    "writer": lambda s: written(s.q),
    "writer, states": lambda s: written([["State", *s.named], *s.named.itertuples()]),
    "writer, numbered": lambda s: written(s.frame.itertuples()),
    "writer, items": lambda s: written(s.by_cell.items()),
    "writer, items of arrays": lambda s: written(enumerate(s.q)),
    "writer, long": lambda s: written([("s", "a", "Q(s,a)"), *s.triples]),
    "writer, pairs": lambda s: written(((s.cell(i), a), q) for i, a, q in s.triples),
    "writer, policy": lambda s: written([("State", "Best Action"), *enumerate(s.words)]),
    "writer, bare policy": lambda s: written(enumerate(s.best)),
    "to_csv": lambda s: s.frame.to_csv(),
    "to_csv, no index": lambda s: s.frame.to_csv(index=False),
    "to_csv, saved twice": lambda s: pd.read_csv(io.StringIO(s.named.to_csv())).to_csv(),
    "to_csv, prefixed": lambda s: s.frame.add_prefix("Action ").add_prefix("State ", 0).to_csv(),
    "to_csv, extras": lambda s: s.named.assign(best=s.words, visits=3, V=s.q.max(1)).to_csv(),
    "to_csv, turned": lambda s: s.named.T.to_csv(),
    "to_csv, from_dict": lambda s: pd.DataFrame.from_dict(s.by_state, orient="index").to_csv(),
    "to_csv, long": lambda s: s.long.sample(frac=1, random_state=0).to_csv(),
    "to_csv, stacked": lambda s: s.named.stack().to_csv(),
    "to_csv, series": lambda s: pd.Series(s.best).to_csv(),
    "to_csv, policy": lambda s: pd.DataFrame({"V": s.q.max(1), "action": s.best}).to_csv(),
    "to_string": lambda s: s.frame.to_string(),
    "to_csv, Q(s,a)": lambda s: s.frame.rename(columns="Q(s,{})".format).to_csv(index_label="s"),
    "to_csv, of a dict": lambda s: pd.DataFrame(s.by_state).to_csv(),
    "to_csv, of items": lambda s: pd.DataFrame(s.by_cell.items(), columns=["state", "q"]).to_csv(),
    "to_csv, states": lambda s: s.frame.to_csv(index_label="state"),
    "to_csv, pivot": lambda s: s.long.pivot(index="state", columns="action").to_csv(),
    "series, named index": lambda s: pd.Series(s.best).to_csv(index_label="state"),
    "print, series": lambda s: pd.Series(s.best).to_string(dtype=True),
    "print, policy": lambda s: lines((f"State {s.cell(i)}:", w) for i, w in enumerate(s.words)),
    "json, policy": lambda s: json.dumps({str(s.cell(i)): int(s.best[i]) for i in s.visited}),
    "json, words": lambda s: json.dumps(s.words.tolist()),
    "json, one-hot": lambda s: json.dumps((s.best[:, None] == range(len(s.names))).tolist()),
    "print, list of arrays": lambda s: printed(list(s.q)),
    "repr": lambda s: printed([s.q.astype(np.float32)])[1:-1],
    "to_json": lambda s: s.named.to_json(),
    "to_json, records": lambda s: s.long.to_json(orient="records"),
    "to_json, split": lambda s: s.named.iloc[::-1].to_json(orient="split"),
    "to_json, series": lambda s: pd.Series(s.best).to_json(),
    "json": lambda s: json.dumps(s.q.tolist(), indent=2),
    "json, by state": lambda s: json.dumps(s.by_state),
    "json, by cell": lambda s: json.dumps({str(k): v for k, v in s.by_cell.items()}),
    "json, by name": lambda s: json.dumps(s.by_name, default=float),
    "json, pairs": lambda s: json.dumps({f"{i},{a}": q for i, a, q in s.triples}),
    "json with more": lambda s: json.dumps({"alpha": 0.1, "q_table": s.by_state, "env": "mine"}),
    "print": lambda s: printed(s.q),
    "print, titled": lambda s: "Final Q-table:\n" + printed(s.q),
    "print, natural": lambda s: printed(s.q.reshape(*s.shape, -1)),
    "print, actions": lambda s: printed(s.best),
    "print, rows": lambda s: lines([row] for row in s.q),
    "print, states": lambda s: lines((f"State {i}:", row) for i, row in enumerate(s.q)),
    "print, arrays": lambda s: printed(defaultdict(lambda: 0, {i: s.q[i] for i in s.visited})),
    "print, pairs": lambda s: printed({(s.cell(i), np.int64(a)): q for i, a, q in s.triples}),
    "print, by name": lambda s: printed(s.by_name),
    "pprint": lambda s: pprint.pformat(s.by_cell),
}
WITH_CELLS = {
    "columns": lambda s: s.beside_cells(s.named).to_csv(),
    "columns, backwards": lambda s: s.beside_cells(s.frame).reset_index().iloc[:, ::-1].to_csv(),
    "columns in a workbook": lambda s: saved(s.beside_cells(s.named).to_excel, ".xlsx"),
    "npy of a grid": lambda s: saved(np.save, ".npy", s.grid),
    "printed grid": lambda s: printed(s.grid),
}
ON_A_GRID = {
    "arrows": lambda s: lines(s.drawn()),
    "arrows, joined": lambda s: lines(s.drawn(elsewhere="H"), ""),
    "arrows, titled": lambda s: "Policy:\n" + lines(s.drawn(elsewhere="G"), " | "),
    "ASCII arrows": lambda s: lines(s.drawn(dict(zip(ARROWS, "<v>^", strict=True)), "#")),
    "letters": lambda s: lines(s.drawn({word: word[0].upper() for word in ARROWS}, "H")),
    "printed arrows": lambda s: printed(s.drawn()),
    "a frame of arrows": lambda s: pd.DataFrame(s.drawn()).to_csv(),
    "a grid of actions": lambda s: savetxt(s.grid, fmt="%d"),
    "a grid with an index": lambda s: pd.DataFrame(s.grid).to_csv(header=False),
    "letters in a comment": lambda s: savetxt(s.named, header=" ".join(n[0] for n in s.named)),
    "joined names": lambda s: s.named.rename(columns=lambda n: "move" + n.title()).to_csv(),
    "arrows as a header": lambda s: s.named.rename(columns=ARROWS).to_csv(),
    "printed frame": lambda s: s.named.rename_axis("state").to_string(),
}
DOUBTFUL = {  # these may be refused
    "turned array": lambda s: saved(np.save, ".npy", s.q.T if len(s.q) > 4 else s.q),
    "turned frame": lambda s: (s.frame.T if len(s.q) > 4 else s.frame).to_csv(),
    "flat": lambda s: savetxt(s.q.ravel()),
    "long, no header": lambda s: written(s.triples),
    "long array": lambda s: saved(np.save, ".npy", np.array(s.triples)),
    "long, odd names": lambda s: written([("st", "act", "val"), *s.triples]),
    "long with counts": lambda s: s.long.assign(n=1).iloc[:, [0, 1, 3, 2]].to_csv(),
    "best action last": lambda s: savetxt(np.column_stack([s.q, s.best])),
    "best action first": lambda s: savetxt(np.column_stack([s.best, s.q])),
    "states last": lambda s: savetxt(np.column_stack([s.q, range(len(s.q))])[::-1]),
    "states from 1": lambda s: s.frame.set_axis(range(1, len(s.q) + 1)).to_csv(),
    "sorted, index reset": lambda s: s.named.iloc[::-1].reset_index().to_csv(),
    "sorted, saved twice": lambda s: pd.read_csv(io.StringIO(s.named[::-1].to_csv())).to_csv(),
    "sorted, odd name": lambda s: s.named[::-1].reset_index(names="tile").to_csv(),
    "sorted, odd name only": lambda s: s.named[::-1].to_csv(index_label="tile"),
    "order in a title": lambda s: savetxt(s.named, header="Columns: " + "/".join(s.named)),
    "order in a footer": lambda s: savetxt(s.named, footer=" ".join(s.named)),
    "order beside": lambda s: json.dumps({"actions": [*s.named], "q": s.named.values.tolist()}),
    "states beside": lambda s: json.dumps({"states": s.visited, "q": s.q[s.visited].tolist()}),
    "states in an archive": lambda s: saved(
        np.savez, ".npz", keys=np.arange(len(s.q))[::-1], values=s.q[::-1]
    ),
    "spaced header": lambda s: savetxt(s.named, delimiter=",", header=" ".join(s.named)),
    "other language": lambda s: s.named.rename(columns=lambda name: name[::-1] + "o").to_csv(),
    "two tables": lambda s: savetxt(-s.q) + "\n" + savetxt(s.q),
    "two printed": lambda s: printed(-s.q) + "\n" + printed(s.q),
    "two frames": lambda s: (-s.named).to_csv() + s.named.to_csv(),
    "cut by pandas": lambda s: s.named.to_string(max_rows=2),
    "cut columns": lambda s: s.frame.to_string(max_cols=3),
    "wrapped": lambda s: s.named.to_string(line_width=25),
    "row and column": lambda s: written((*np.atleast_1d(k), *v) for k, v in s.by_cell.items()),
    "joined keys": lambda s: json.dumps({f"{i}_{a}": q for i, a, q in s.triples}),
    "best only": lambda s: written(
        [("state", "action", "q"), *zip(range(len(s.q)), s.best, s.q.max(1), strict=True)]
    ),
    "policy and values": lambda s: savetxt(np.column_stack([s.best, s.q.max(1)])),
    "actions from 1": lambda s: savetxt(s.best + 1) if 0 < s.best.max() == s.q.shape[1] - 1 else "",
    "numbers either way round": lambda s: s.frame.to_json(),
    "no values": lambda s: s.long[["state", "action"]].to_csv(index=False),
    "units": lambda s: s.named.to_csv().replace("\n", "\n" + ",-" * len(s.names) + "\n", 1),
    "letters of the alphabet": lambda s: s.named.set_axis(
        [*"ABCDEFGHI"][: len(s.names)], axis=1
    ).to_csv(),
    "visits first": lambda s: (
        s.named.assign(visits=np.arange(len(s.q))[::-1]).iloc[:, ::-1].to_csv()
    ),
    "marks first": lambda s: s.named.assign(kind="ice").iloc[:, ::-1].to_csv(),
    "named states": lambda s: s.frame.T.add_prefix("s").to_csv(),
    "counts by name": lambda s: s.frame.join((-s.named).add_prefix("visits_")).to_csv(),
    "two policies": lambda s: pd.DataFrame({"action": 0, "best_action": s.best}).to_csv(),
    "long with V first": lambda s: s.long.assign(V=1.5).iloc[:, [0, 1, 3, 2]].to_csv(),
    "JSON lines": lambda s: s.long.to_json(orient="records", lines=True),
}
FORMS = {"lake": ON_A_GRID, "big lake": ON_A_GRID, "cliff": ON_A_GRID, "square": {}, "track": {}}


def policy_read(file, layout):
    if isinstance(file, str):
        Path("saved.txt").write_text(file, encoding="utf-8", newline="")
    return read_table(Path("saved.txt") if isinstance(file, str) else file, layout).policy()


CASES = [(env, seed) for env in ENVS for seed in range(3) if env != "taxi" or seed == 1]


@pytest.mark.parametrize(("env", "seed"), CASES)
def test_a_saved_table_is_read_as_its_owner_plays_it_or_refused(env, seed):
    student, faults = Student(env, seed), {}
    ordinary = ANY_ENV | (WITH_CELLS | FORMS[env] if env in FORMS else {})
    for form, save in (ordinary | DOUBTFUL).items():
        file = save(student)
        try:
            policy = policy_read(file, student.layout)
        except ValueError as error:
            if form in ordinary and env != "square":  # there the shape leaves much in doubt
                faults[form] = f"refused: {error}"
            continue
        expected = student.best if policy.ndim == 1 else np.eye(len(student.names))[student.best]
        if (policy != expected)[student.layout.is_used].any():
            faults[form] = "misread"
    assert not faults, pprint.pformat(faults, width=300)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("env", ["lake", "cliff", "track"])
def test_missing_values_count_as_0_and_a_note_gives_the_grade_without_them(env, seed):
    """Their owner may count them as 0, or choose among the listed actions only."""
    student = Student(env, seed)
    kept = [(s, a, q) for s, a, q in student.triples if a == student.best[s] or (s + a) % 3]
    nested, zero_filled = defaultdict(dict), np.zeros(student.q.shape)
    for state, action, value in kept:
        nested[state][student.names[action]] = zero_filled[state, action] = value
    own_return = exact.policy_return(student.env, student.best)
    pairs = {(student.cell(state), action): value for state, action, value in kept}
    for text in (written([("state", "action", "q"), *kept]), json.dumps(nested), str(pairs)):
        Path("saved.txt").write_text(text)
        table = read_table(Path("saved.txt"), student.layout)
        assert (table.policy() == zero_filled.argmax(axis=1))[student.layout.is_used].all()
        graded = exact.policy_return(student.env, table.policy())
        assert graded == own_return or f"would score {own_return:,.6f}" in table.note
