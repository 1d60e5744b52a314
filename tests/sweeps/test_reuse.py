"""A finished run is used again only if all that decides it is unchanged."""

import contextlib
import functools
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from command_line import rlsuite

from rlsuite_agents import QLearning
from rlsuite_train import compare
from rlsuite_train.fingerprint import Fingerprint
from rlsuite_train.sweeps import inputs, plan
from rlsuite_train.sweeps.method import method_section

RELEASED = Path(__file__).with_name("format-1")
SMALL = {"algos": ["q-learning"], "steps": 20, "seeds": 2, "points": 1, "out": "out"}
ENV = """
import os, pathlib, gymnasium as gym
import my_rules

class Mine(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, bonus=0):
        self.bonus = bonus + float(pathlib.Path("bonus" + ".txt").read_text())

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        from my_late_rules import EXTRA
        return 0, 1 + self.bonus + my_rules.pay() + EXTRA, True, False, {}

gym.register("Mine-v0", Mine, kwargs={"bonus": 0})
"""
FILES = {
    "my_env.py": ENV,
    "my_rules.py": "PAY = 0\ndef pay():\n    return PAY",
    "my_late_rules.py": "EXTRA = 0",
    "bonus.txt": "0",
}


def forget_the_modules():
    gym.registry.pop("Mine-v0", None)
    for name in FILES:
        sys.modules.pop(name.removesuffix(".py"), None)


@pytest.fixture
def my_env(no_report, monkeypatch, tmp_path):
    """Compares on a user's env as a new process would, and gives the mean return."""
    for name, text in FILES.items():
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(**options):
        forget_the_modules()
        return compare("my_env:Mine-v0", **SMALL | options).finals["return"].mean()

    yield run
    forget_the_modules()


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("my_env.py", "0, 1 +", "0, 6 +", "the env's code"),
        ("my_env.py", '"bonus": 0', '"bonus": 5', "the env's code"),
        ("my_rules.py", "PAY = 0", "PAY = 5", "the env's code"),
        ("my_late_rules.py", "0", "5", "the env's code"),
        ("bonus.txt", "0", "5", "bonus.txt"),
    ],
)
def test_after_an_edit_all_runs_again_and_the_old_results_stay(
    my_env, capsys, name, old, new, cause
):
    assert my_env() == 1
    edit(name, old, new)
    assert my_env() == 6
    assert f"since {cause} changed" in capsys.readouterr().err
    assert list(pd.read_csv("out/earlier-1/finals.csv")["return"]) == [1, 1]


@pytest.mark.parametrize(
    "pay",
    [
        '__import__("my_" + "late_rules").EXTRA',
        'importlib.import_module("my_" + "late_rules").EXTRA',
        'runpy.run_path("my_late_rules.py")["EXTRA"]',
        'eval(pathlib.Path("my_late_rules.py").read_text()[-1])',
    ],
)
def test_code_that_is_reached_by_a_computed_name_or_a_path_is_an_input(my_env, pay):
    edit("my_env.py", "from my_late_rules import EXTRA", f"import importlib, runpy; EXTRA = {pay}")
    assert my_env() == 1
    assert my_env() == 1
    assert not Path("out/earlier-1").exists()
    edit("my_late_rules.py", "0", "5")
    assert my_env() == 6


def test_the_command_line_is_an_input_of_code_that_reads_it(my_env, monkeypatch):
    edit("my_env.py", "from my_late_rules import EXTRA", "EXTRA = len(os.sys.argv)")
    for count in (1, 2):
        monkeypatch.setattr(sys, "argv", ["word"] * count)
        assert my_env() == 1 + count


def test_a_comment_is_no_change(my_env, capsys):
    my_env()
    edit("my_env.py", "class Mine", "# Pays once.\n\nclass Mine")
    my_env()
    assert "2 of 2 runs were already finished" in capsys.readouterr().err


def test_an_edit_counts_once_the_module_is_loaded_again(my_env):
    my_env()
    edit("my_rules.py", "PAY = 0", "PAY = 5")
    assert compare("my_env:Mine-v0", **SMALL).finals["return"].mean() == 1
    assert my_env() == 6


def test_a_worker_must_have_the_same_data_files_variables_and_patches(my_env, monkeypatch):
    measure = lambda *_: {"pay": os.getenv("MY_PAY", 0)}  # noqa: E731
    sweep = compare("my_env:Mine-v0", **SMALL, measure=measure).sweep
    before = inputs.worker_facts(sweep)
    edit("bonus.txt", "0", "5")
    monkeypatch.setenv("MY_PAY", "1")
    monkeypatch.setattr(QLearning, "dump_logs", lambda self: None, raising=False)
    changed = dict(inputs.worker_facts(sweep).items() - before.items())
    assert changed.keys() == {"bonus.txt", "an agent's code", "the variable MY_PAY"}


def test_an_earlier_comparison_keeps_its_own_runs(my_env):
    first = compare("my_env:Mine-v0", **SMALL)
    edit("bonus.txt", "0", "5")
    assert my_env() == 6
    assert list(first.runs["return"]) == [1, 1]


def test_a_measure_runs_again_for_a_new_argument_or_data_file(no_report):
    def measure(env, model, scale):
        return {"x": scale * float(Path("x.txt").read_text())}

    for scale, x in [(1, 2), (5, 2), (5, 3)]:
        Path("x.txt").write_text(str(x))
        found = compare("FrozenLake-v1", **SMALL, measure=functools.partial(measure, scale=scale))
        assert list(found.finals["x"]) == [scale * x] * 2


@functools.cache
def cached_number():
    return float(Path("levels/0.txt").read_text())


@pytest.mark.parametrize(
    "read",
    [
        cached_number,
        lambda: len([*Path("levels").iterdir()]),
        lambda: len(list(Path("levels").glob("*"))),
    ],
)
def test_a_cached_file_or_a_listed_folder_is_an_input(no_report, read):
    Path("levels").mkdir()
    for count in (1, 2):
        for level in range(count):
            Path(f"levels/{level}.txt").write_text(str(count))
        found = compare("FrozenLake-v1", **SMALL, measure=lambda *_: {"x": read()})
        assert list(found.finals["x"]) == [count] * 2


def test_a_patched_agent_or_another_version_is_a_change(no_report, monkeypatch, capsys):
    compare("FrozenLake-v1", **SMALL)
    monkeypatch.setattr(QLearning, "dump_logs", lambda self: None, raising=False)
    compare("FrozenLake-v1", **SMALL)
    assert "since an agent's code changed" in capsys.readouterr().err
    newer = inputs.versions() | {"gymnasium": "99"}
    monkeypatch.setattr(inputs, "versions", lambda: newer)
    compare("FrozenLake-v1", **SMALL)
    assert "since the version of gymnasium changed" in capsys.readouterr().err


CELLS = [  # in each, the function f depends on the number
    "def f(): return {}",
    "def f(x={}): return x",
    "f = (lambda x: lambda: x)({})",
    "X = dict(a=[{}])\ndef f(): return [X for _ in 'a']",
    "import numpy as np\nX = np.zeros(9999)\nX[5000] = {}\ndef f(): return X",
    "import torch\nX = torch.nn.Linear(1, 1, False)\nX.weight.data[:] = {}\ndef f(): return X",
    "import functools\n@functools.cache\ndef g(): return {}\ndef f(): return g() or f()",
    "import numba\n@numba.njit\ndef g(): return {}\ndef f(): return g()",
    "class A:\n    @property\n    def x(self): return {}\nclass B(A): pass\nf = B().__init__",
    "import dataclasses\n@dataclasses.dataclass\nclass C:\n    x: int\nc = C({})\nf = lambda: c.x",
    "import enum\nE = enum.Enum('E', dict(a={}, b=9))\nS = set(E) | set('abc')\nf = lambda: S",
    "class D(dict): __getattr__ = dict.__getitem__\nd = D(x={})\nf = lambda: d.x",
    "import os\nos.environ['MY_PAY'] = '{}'\nf = lambda: os.getenv('MY_PAY')",
    "import os\nos.environ['MY_PAY'] = '{}'\nNAME = 'MY_PAY'\nf = lambda: os.environ[NAME]",
    "def f(x{}): return 0",
    "def pay_a(): return {}\ndef f(kind='a'): return globals()['pay_' + kind]()",
    "PAY = [{}]\nf = lambda: globals()['PAY']",
    "import gymnasium as gym\ngym.registry.pop('Inner-v0', 0)\n"
    "gym.register('Inner-v0', lambda: {})\nf = lambda: gym.make('Inner-v0')",
    "import numpy as np\nR = np.random.default_rng({})\nf = lambda: R.random()",
    "from random import choice\nfrom numpy.random import rand, default_rng\nimport threading\n"
    "R, L = default_rng(), threading.Lock()\nf = lambda: (choice, rand, R, L, {})",
]
DIGESTS = """
def digest(cell):
    exec(cell, namespace := {"__name__": "__main__"})
    return Fingerprint(namespace["f"]).digest
digests = [[digest(cell.format(number)) for cell in CELLS] for number in (1, 2)]
"""


def test_a_fingerprint_follows_a_notebooks_code_and_is_the_same_in_another_process(monkeypatch):
    monkeypatch.setenv("MY_PAY", "")
    monkeypatch.setitem(gym.registry, "Inner-v0", None)
    exec(DIGESTS, here := {"Fingerprint": Fingerprint, "CELLS": CELLS})
    assert [
        cell for cell, one, two in zip(CELLS, *here["digests"], strict=True) if one == two
    ] == []
    start = f"from {Fingerprint.__module__} import Fingerprint\nCELLS = {CELLS!r}"
    command = [sys.executable, "-c", f"{start}{DIGESTS}print(digests)"]
    there = subprocess.check_output(command, text=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert there.strip() == str(here["digests"])


def test_a_table_that_cannot_be_written_whole_leaves_the_old_one(no_report, monkeypatch):
    def fail(*_):
        raise OSError("disk full")

    compare("FrozenLake-v1", **SMALL)
    before = Path("out/runs.csv").read_bytes()
    monkeypatch.setattr(plan.Sweep, "key_cells", fail)
    with pytest.raises(OSError, match="disk full"):
        compare("FrozenLake-v1", **SMALL)
    assert Path("out/runs.csv").read_bytes() == before


def journal_mode(folder):
    with contextlib.closing(sqlite3.connect(Path(folder, "runs.sqlite"))) as database:
        return database.execute("pragma journal_mode").fetchone()[0]


def test_a_released_sweep_is_found_by_its_name_and_reports_the_same():
    folder = shutil.copytree(RELEASED / "finished", "runs/FrozenLake-v1_compare_67370a04")
    assert journal_mode(folder) == "wal"  # which a network folder cannot have
    line = "compare FrozenLake-v1 --algo q-learning --algo sarsa --steps 5000 --seeds 3 --points 2"
    assert "6 of 6 runs were already finished" in rlsuite(line)
    for name in ("runs.csv", "finals.csv", "times.csv"):
        assert Path(folder, name).read_text() == (RELEASED / "finished" / name).read_text()
    assert "mean return is 0.4130, by sarsa" in Path(folder, "report.html").read_text("utf-8")
    assert journal_mode(folder) == "delete"


def test_a_released_sweep_that_was_stopped_is_finished(no_report, capsys):
    shutil.copytree(RELEASED / "stopped", "out")
    for done in (3, 6):
        options = {"steps": 5000, "seeds": 3, "points": 2, "out": "out"}
        found = compare("FrozenLake-v1", ["q-learning", "sarsa"], **options)
        assert f"{done} of 6 runs were already finished" in capsys.readouterr().err
        assert "3 of the runs are kept from" in method_section(found).paragraphs[-1]


def test_released_runs_on_a_users_code_are_not_trusted(my_env, capsys):
    my_env()
    with contextlib.closing(sqlite3.connect("out/runs.sqlite")) as database:
        database.executescript("drop table facts; drop table files")
    edit("my_rules.py", "PAY = 0", "PAY = 5")
    assert my_env() == 6
    assert "does not record which code" in capsys.readouterr().err


def test_a_format_2_sweep_made_by_other_code_of_ours_keeps_its_results(no_report, capsys):
    stored = RELEASED.with_name("format-2") / "finished"
    shutil.copytree(stored, "out")
    compare("FrozenLake-v1", ["q-learning", "sarsa"], steps=5000, seeds=3, points=2, out="out")
    assert "gym-rlsuite's own code" in capsys.readouterr().err
    assert Path("out/earlier-1/finals.csv").read_text() == (stored / "finals.csv").read_text()
