"""What `compare` adds to bare training, how it scales over cores, and whether memory stays flat."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import joblib
import psutil
from harness import Row

from rlsuite_train import compare
from rlsuite_train.experiment import Experiment

USES_ALL_CORES = True

ENV, ALGOS, STEPS = "Racetrack-L-harsh-v0", ["q-learning", "sarsa", "expected-sarsa"], 1_000_000
SEEDS, BARE_SEEDS = 100, 10


def bare_seconds() -> float:
    """Plain `learn` calls on one core, scaled up from some of the seeds."""
    experiments = [Experiment.create(ENV, algo, steps=STEPS) for algo in ALGOS]
    began = time.perf_counter()
    for experiment in experiments:
        for seed in range(BARE_SEEDS):
            experiment.replace(seed=seed).make_model().learn(STEPS)
    return (time.perf_counter() - began) * SEEDS / BARE_SEEDS


def sweep_seconds(jobs: int, seeds: int = SEEDS, steps: int = STEPS) -> float:
    """With the tables and the report."""
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        compare(ENV, ALGOS, steps=steps, seeds=seeds, jobs=jobs, out=out, progress=False)
        return time.perf_counter() - began


def command_seconds(seeds: int) -> float:
    """Of runs of 1,000 steps, as a user waits for them: with the imports, tables and report."""
    program = [sys.executable, "-c", "from rlsuite_train.cli import main; main()"]
    line = f"compare FrozenLake-v1 --algo q-learning --steps 1000 --seeds {seeds} --jobs 1"
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run([*program, *line.split()], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - began


def memory_growth() -> float:
    """From the 100th run of a sweep to its 600th."""

    def resident(*_: Any) -> dict[str, float]:
        return {"bytes": psutil.Process().memory_info().rss}

    found = compare(
        ENV, ALGOS[:1], steps=20_000, seeds=600, points=1, jobs=1, measure=resident, progress=False
    )
    return found.finals["bytes"].iloc[-1] / found.finals["bytes"].iloc[99]


def rows() -> Iterator[Row]:
    cores, work = min(joblib.cpu_count(), 2), f"compare, {SEEDS} seeds x 3 agents x 1 M steps"
    sweep_seconds(1, seeds=2, steps=1_000)
    bare, together = bare_seconds(), sweep_seconds(cores)
    yield Row(f"{work}, over bare time / {cores} cores", "x", together / (bare / cores), target=1.5)
    runs = SEEDS * len(ALGOS)
    yield Row(
        f"{work}, {cores} jobs", "runs/s", runs / together, "1 job", runs / sweep_seconds(1), 1.7
    )
    yield Row(
        "compare, memory after 600 runs over that after 100", "x", memory_growth(), target=1.1
    )
    command_seconds(20)  # which compiles
    ratio = command_seconds(2_000) / command_seconds(20)
    yield Row("compare, 2,000 seeds of 1,000 steps, over the time of 20", "x", ratio, target=1.3)
