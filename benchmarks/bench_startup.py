"""What a user waits for before anything happens. Each figure is from a new process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Row

AGENTS = "import rlsuite_agents"
TABULAR = "rlsuite_agents.QLearning('TabularPolicy', 'Racetrack-L-harsh-v0').learn(1)"
DEEP = "rlsuite_agents.PERDoubleDQN('MlpPolicy', 'CartPole-v1').learn(200)"


def seconds(before: str, timed: str, **variables: str) -> float:
    script = (
        f"import time; {before}; t = time.perf_counter(); {timed}; print(time.perf_counter() - t)"
    )
    command, environment = [sys.executable, "-c", script], os.environ | variables
    return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def warm(before: str, timed: str) -> float:
    return min(seconds(before, timed) for _ in range(2))


def cold(before: str, timed: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        return seconds(before, timed, NUMBA_CACHE_DIR=cache)


def help_seconds() -> float:
    start = time.perf_counter()
    subprocess.check_output([Path(sys.executable).with_name("rlsuite"), "--help"])
    return time.perf_counter() - start


def rows() -> Iterator[Row]:
    importing = warm("import gymnasium", "import gym_rlsuite")
    yield Row("`import gym_rlsuite`, after Gymnasium", "s", importing, target=0.05)
    making = warm("import gymnasium, gym_rlsuite", "gymnasium.make('Racetrack-R-harsh-v0').reset()")
    yield Row("First `gym.make` and `reset`, Racetrack R", "s", making, target=1)
    yield Row("`rlsuite --help`", "s", min(help_seconds() for _ in range(3)), target=0.5)
    yield Row("First tabular `learn()`, warm cache", "s", warm(AGENTS, TABULAR))
    yield Row("First tabular `learn()`, cold cache", "s", cold(AGENTS, TABULAR), target=10)
    yield Row("First deep `learn()`, cold cache", "s", cold(AGENTS, DEEP), target=30)
