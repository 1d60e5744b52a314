"""Real processes, and a real Dask scheduler and workers on loopback."""

import contextlib
import functools
import importlib
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from distributed import LocalCluster
from joblib.externals.loky import get_reusable_executor

from rlsuite_train import compare
from rlsuite_train.sweeps import workers

pytestmark = pytest.mark.usefixtures("no_report")

TABLES = ["runs.csv", "episodes.csv", "finals.csv", "summary.csv", "differences.csv"]
SWEEP = {
    "env": "FrozenLake-v1",
    "algos": ["q-learning", "sarsa", "dqn"],
    "settings": {"learning_starts": 100},
    "steps": 200,
    "seeds": 3,
    "points": 2,
}
PAYING = """
import gymnasium as gym

PAY = 1

class Paying(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, PAY, True, False, {}

class Stepper:
    def __init__(self, env, gamma, seed):
        self.env = env

    def learn(self, steps):
        while True:
            self.env.reset(), self.env.step(0)

    def predict(self, observation):
        return 0
"""


def tables(folder):
    return [Path(folder, name).read_bytes() for name in TABLES]


def killer(fuse, seed):
    """A measure that kills the worker that has this seed's SARSA, while the file `fuse` lasts."""

    def measure(env, model):
        if model.seed == seed and type(model).__name__ == "SARSA" and fuse.exists():
            if fuse.read_text() == "once":
                fuse.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return {}

    return measure


@pytest.fixture
def expected():
    compare(**SWEEP, jobs=1, out="alone")
    return tables("alone")


@pytest.fixture
def paying(monkeypatch, tmp_path):
    """A user's module, already imported."""
    Path("paying.py").write_text(PAYING)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("paying")
    del sys.modules["paying"]


def pay(env="paying:Paying", agent="paying:Stepper", **where):
    """What the runs earned in training, and the optimum that they are judged by."""
    finals = compare(env, [agent], steps=5, seeds=2, points=1, **where).finals
    return {*finals["training_return"], *finals["optimal_return"]}


def check_that_workers_follow_an_edit(paying, **where):
    assert pay(**where) == {1}
    Path("paying.py").write_text(PAYING.replace("PAY = 1", "PAY = 20"))
    importlib.reload(paying)
    assert pay(**where) == {20}


@pytest.fixture
def forks(monkeypatch):
    """Though the test runner has idle threads of its own."""
    monkeypatch.setattr("rlsuite_train.sweeps.workers.can_fork", lambda: sys.platform == "linux")


def test_forks_give_the_tables_of_one_job_though_one_is_killed(forks, tmp_path):
    sweep = {"env": "Racetrack-L-harsh-v0", "algos": ["q-learning", "sarsa"], "steps": 50_000}
    compare(**sweep, jobs=1, out="one")
    (fuse := tmp_path / "fuse").write_text("once")
    compare(**sweep, jobs=2, out="two", measure=killer(fuse, 1))
    assert not fuse.exists()
    assert tables("two") == tables("one")
    assert not workers._sweeps  # which would keep each sweep's tables and objects alive


@pytest.mark.slow
def test_new_processes_run_the_code_that_one_job_would(
    expected, paying, monkeypatch, capsys, request
):
    """One test, since starting the processes is most of its cost."""
    monkeypatch.setattr("rlsuite_train.sweeps.workers.can_fork", lambda: False)
    request.addfinalizer(lambda: get_reusable_executor().shutdown(kill_workers=True))
    compare(**SWEEP, jobs=2, out="two")
    assert tables("two") == expected

    exec(PAYING.replace("PAY = 1", "PAY = 7"), cell := {"__name__": "__main__"})
    spec = gym.envs.registration.EnvSpec("Cell-v0", cell["Paying"])
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert pay(spec.id, cell["Stepper"], jobs=2) == {7}
    check_that_workers_follow_an_edit(paying, jobs=2)
    assert "one run at a time" not in capsys.readouterr().err

    paying.PAY = 3  # which no other process would see
    assert pay(jobs=2) == {3}
    assert "in another process, the env's code is different" in capsys.readouterr().err


def test_what_cannot_be_pickled_is_named(monkeypatch):
    monkeypatch.setattr("rlsuite_train.sweeps.workers.can_fork", lambda: False)
    lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent to another process.*jobs=1"):
        compare("FrozenLake-v1", "sarsa", jobs=2, measure=lambda *_: lock and {})


@pytest.mark.slow
def test_a_cluster_runs_the_code_that_one_job_would_though_a_worker_is_killed(
    expected, paying, tmp_path
):
    (fuse := tmp_path / "fuse").write_text("once")
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    quiet = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, threads_per_worker=2, **loopback, **quiet) as cluster:
        address = cluster.scheduler_address
        compare(**SWEEP, scheduler=address, out="dask", measure=killer(fuse, 1))
        check_that_workers_follow_an_edit(paying, scheduler=address)
        Path("paying.py").write_text(PAYING)  # as on a machine with an older copy
        with pytest.raises(ValueError, match="cluster's workers, the env's code is different"):
            pay(scheduler=address)
        Path("elsewhere").mkdir()
        for folder in (".", "elsewhere"):
            Path(folder, "x.txt").write_text(folder)
        read = {"measure": lambda *_: {"x": len(Path("x.txt").read_text())}}
        with contextlib.chdir("elsewhere"), pytest.raises(ValueError, match=r"x\.txt is different"):
            compare("FrozenLake-v1", "sarsa", steps=5, seeds=2, scheduler=address, **read)
    assert not fuse.exists()
    assert tables("dask") == expected


def test_a_run_that_always_kills_its_worker_is_named_and_the_rest_finish(forks, tmp_path):
    (fuse := tmp_path / "fuse").write_text("always")
    found = compare("FrozenLake-v1", ["sarsa"], steps=100, seeds=6, jobs=2, measure=killer(fuse, 2))
    assert list(found.failures["run"]) == ["sarsa, seed 2"]
    assert "worker died" in found.failures["error"][0]
    assert found.finals["return"].count() == 5


def test_a_killed_command_resumes_without_repeating_a_run():
    sweep = {"env": "FrozenLake-v1", "algos": ["sarsa"], "steps": 400_000, "seeds": 30}
    line = "compare FrozenLake-v1 --algo sarsa --steps 400000 --seeds 30 --jobs 2 --out killed"
    command = [sys.executable, "-c", "from rlsuite_train.cli import main; main()", *line.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "of 30 runs" in line)
        process.kill()
        process.stderr.read()  # which ends only once the workers have ended too
    with contextlib.closing(sqlite3.connect("killed/runs.sqlite")) as database:
        before = dict(database.execute("select number, seconds from results"))
    assert 6 <= len(before) < 30

    seconds = compare(**sweep, jobs=1, out="killed").times["cpu_seconds"]
    assert {number: seconds[number] for number in before} == before
    compare(**sweep, jobs=1, out="unbroken")
    assert tables("killed") == tables("unbroken")


def test_runs_in_this_process_use_one_thread_and_give_the_others_back(request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)

    def threads(env, model):
        return {"threads": torch.get_num_threads()}

    found = compare("FrozenLake-v1", "sarsa", steps=10, seeds=1, jobs=1, measure=threads)
    assert (found.finals["threads"].item(), torch.get_num_threads()) == (1, 2)
