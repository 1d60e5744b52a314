import csv
import itertools
import json
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from command_line import rlsuite, train

from rlsuite_train.episodes import EpisodeRecorder
from rlsuite_train.runs import training
from rlsuite_train.runs.checkpoints import load_checkpoint
from rlsuite_train.runs.folder import open_run, read_experiment, sole_writer

pytestmark = pytest.mark.usefixtures("no_pictures")

TABULAR = "Racetrack-L-harsh-v0 --algo sarsa --steps 5e5"


class KilledError(BaseException):
    """Stands for an end with no chance to save."""


def interrupt(monkeypatch, line, after_steps, action, exit_code):
    def on_step(self):
        if self.num_timesteps >= after_steps:
            action()
        return original(self)

    original = EpisodeRecorder._on_step
    with monkeypatch.context() as patch:
        patch.setattr(EpisodeRecorder, "_on_step", on_step)
        return rlsuite(f"train {line}", exit_code)


def stop(monkeypatch, line, after_steps, number=signal.SIGINT):
    return interrupt(
        monkeypatch, line, after_steps, lambda: signal.raise_signal(number), 128 + number
    )


def assert_equal_runs(*folders):
    def contents(folder):
        summary = json.loads(Path(folder, "summary.json").read_text()) | {"seconds": 0}
        with Path(folder, "progress.csv").open() as file:
            rows = [row | {"time/time_elapsed": 0} for row in csv.DictReader(file)]
        weights = {k: v.numpy() for k, v in open_run(folder).model.policy.state_dict().items()}
        return summary, rows, weights, sorted(each.name for each in Path(folder).iterdir())

    np.testing.assert_equal(*map(contents, folders))


@pytest.mark.parametrize(
    ("line", "first", "second"),
    [
        (TABULAR, 1, 123_456),
        ("FrozenLake-v1 --algo dyna-q --steps 5000 --set fused=false", 777, 3_001),
        ("CartPole-v1 --algo linear-ac --steps 5000", 100, 2_500),
        ("Racetrack-L-mild-v0 --algo value-iteration", 2, 5),
        ("CartPole-v1 --algo per-ddqn --steps 3000 --set learning_starts=200", 100, 1_700),
        ("Maze-v0 --algo per-ddqn --steps 9000", 2_000, 7_000),
    ],
)
def test_a_run_that_is_stopped_twice_equals_the_unbroken_one(line, first, second, monkeypatch):
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    train(line, out="unbroken")
    assert "--resume run" in stop(monkeypatch, f"{line} --seed 0 --out run", first)
    assert not Path("run/summary.json").exists()
    assert open_run("run").model.num_timesteps >= first
    stop(monkeypatch, "--resume run", second, signal.SIGTERM)
    assert "from step" in rlsuite("train --resume run")
    assert_equal_runs("run", "unbroken")
    assert "already finished" in rlsuite("train --resume run")
    assert handlers == [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]


def test_a_killed_run_goes_on_from_its_last_checkpoint(monkeypatch):
    def kill():
        raise KilledError

    train(TABULAR, out="unbroken")
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0.0)
    with pytest.raises(KilledError):
        interrupt(monkeypatch, f"{TABULAR} --seed 0 --out run", 200_000, kill, None)
    assert len(list(Path("run").glob("checkpoint-*"))) == 1
    Path("run/checkpoint-draft").mkdir()
    Path("run/checkpoint-draft/model.zip").write_text("cut short")
    assert "from step" in rlsuite("train --resume run")
    assert_equal_runs("run", "unbroken")


def test_a_stock_algorithm_keeps_its_weights_buffer_and_schedule(monkeypatch):
    stop(
        monkeypatch, "FrozenLake-v1 --algo dqn --steps 400 --set learning_starts=50 --out run", 200
    )
    model, _ = load_checkpoint(Path("run"), read_experiment(Path("run")))
    assert (model.num_timesteps, model.replay_buffer.size()) == (200, 199)
    assert model.replay_buffer.observations[:199].any()
    assert model.policy.optimizer.state_dict()["state"]
    rlsuite("train --resume run")
    with Path("run/progress.csv").open() as file:
        rates = [float(row["rollout/exploration_rate"]) for row in csv.DictReader(file)]
    assert all(after <= before for before, after in itertools.pairwise(rates))
    assert json.loads(Path("run/summary.json").read_text())["steps"] == 400


def test_the_entropy_coefficient_of_sac_is_restored(monkeypatch):
    small = "--set learning_starts=5 --set batch_size=4 --set policy_kwargs.net_arch=[4]"
    stop(monkeypatch, f"Pendulum-v1 --algo sac {small} --set ent_coef=auto --out run", 20)
    assert torch.all(open_run("run").model.log_ent_coef < 0)


def test_a_run_is_resumed_only_as_it_was_begun_and_by_one_process(monkeypatch):
    stop(monkeypatch, f"{TABULAR} --out run", 1)
    assert "--resume" in rlsuite(f"train {TABULAR} --out run", exit_code=1)
    assert "another env" in rlsuite("train --resume run --env-arg crash=mild", exit_code=1)
    with sole_writer(Path("run")):
        assert "Another process" in rlsuite("train --resume run", exit_code=1)
