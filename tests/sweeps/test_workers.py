"""Real processes, and a real Dask scheduler and workers on loopback."""

import contextlib
import os
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import joblib
import pytest
from distributed import LocalCluster
from joblib.externals.loky import get_reusable_executor

from rlsuite_train import compare
from rlsuite_train.sweeps.run import attempt

pytestmark = pytest.mark.usefixtures("no_report")

TABLES = ["runs.csv", "episodes.csv", "finals.csv", "summary.csv", "differences.csv"]
SWEEP = {
    "env": "FrozenLake-v1",
    "algos": ["q-learning", "sarsa", "dqn"],
    "settings": {"learning_starts": 100},
    "steps": 200,
    "seeds": 4,
    "points": 2,
}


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


def test_threads_give_the_tables_of_one_job():
    for jobs in (1, 2):
        compare(
            "Racetrack-L-harsh-v0",
            ["q-learning", "sarsa"],
            steps=50_000,
            seeds=6,
            jobs=jobs,
            out=f"{jobs}",
        )
    assert tables("1") == tables("2")


def test_processes_give_the_tables_of_one_job_though_one_is_killed(expected, tmp_path):
    (fuse := tmp_path / "fuse").write_text("once")
    compare(**SWEEP, jobs=2, out="two", measure=killer(fuse, 1))
    get_reusable_executor().shutdown(kill_workers=True)
    assert not fuse.exists()
    assert tables("two") == expected


def test_a_cluster_gives_the_tables_of_one_job_though_a_worker_is_killed(expected, tmp_path):
    (fuse := tmp_path / "fuse").write_text("once")
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    quiet = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=2, **loopback, **quiet) as cluster:
        compare(**SWEEP, scheduler=cluster.scheduler_address, out="dask", measure=killer(fuse, 1))
    assert not fuse.exists()
    assert tables("dask") == expected


def test_a_run_that_always_kills_its_worker_is_named_and_the_rest_finish(monkeypatch):
    def attempt_unless_fatal(job):
        if job.experiment.seed == 2:
            raise BrokenPipeError("the worker is gone")
        return attempt(job)

    threads = joblib.parallel_config
    monkeypatch.setattr(joblib, "parallel_config", lambda _, n_jobs: threads("threading", n_jobs=2))
    monkeypatch.setattr("rlsuite_train.sweeps.workers._attempt_in_worker", attempt_unless_fatal)
    found = compare("FrozenLake-v1", ["sarsa"], steps=100, seeds=6, jobs=8)
    assert list(found.failures["run"]) == ["sarsa, seed 2"]
    assert "the worker is gone" in found.failures["error"][0]
    assert found.finals["return"].count() == 5


def test_a_killed_command_resumes_without_repeating_a_run():
    sweep = {"env": "FrozenLake-v1", "algos": ["sarsa"], "steps": 400_000, "seeds": 30}
    line = "compare FrozenLake-v1 --algo sarsa --steps 400000 --seeds 30 --jobs 1 --out killed"
    command = [sys.executable, "-c", "from rlsuite_train.cli import main; main()", *line.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "of 30 runs" in line)
        process.kill()
    with contextlib.closing(sqlite3.connect("killed/runs.sqlite")) as database:
        before = dict(database.execute("select number, seconds from results"))
    assert 6 <= len(before) < 30

    seconds = compare(**sweep, out="killed").times["cpu_seconds"]
    assert {number: seconds[number] for number in before} == before
    compare(**sweep, out="unbroken")
    assert tables("killed") == tables("unbroken")
