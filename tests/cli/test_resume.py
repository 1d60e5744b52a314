import contextlib
import csv
import itertools
import json
import pkgutil
import shutil
import signal
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from command_line import rlsuite, train

from rlsuite_agents import load
from rlsuite_train.data_files import FilesRead
from rlsuite_train.episodes import EpisodeRecorder
from rlsuite_train.own_code import module_of
from rlsuite_train.runs import results, training
from rlsuite_train.runs.checkpoints import load_checkpoint
from rlsuite_train.runs.folder import open_run, read_experiment, sole_writer
from rlsuite_train.scoring import score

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
    assert (model._n_updates, model._n_calls) == (len(range(52, 200, 4)), 199)
    assert model.policy.optimizer.state_dict()["state"]
    rlsuite("train --resume run")
    with Path("run/progress.csv").open() as file:
        rates = [float(row["rollout/exploration_rate"]) for row in csv.DictReader(file)]
    assert all(after <= before for before, after in itertools.pairwise(rates))
    assert json.loads(Path("run/summary.json").read_text())["steps"] == 400


def test_a_stock_agents_mean_return_goes_on_over_a_resume(monkeypatch):
    stop(monkeypatch, "Taxi-v4 --algo dqn --steps 230 --set learning_starts=999 --out run", 210)
    assert "DQN may play forbidden actions" in " ".join(rlsuite("train --resume run").split())
    with Path("run/progress.csv").open() as file:
        *_, last = csv.DictReader(file)
    assert 0 < float(last["rollout/ep_len_mean"]) <= 200


def test_the_entropy_coefficient_of_sac_is_restored(monkeypatch):
    small = "--set learning_starts=5 --set batch_size=4 --set policy_kwargs.net_arch=[4]"
    stop(monkeypatch, f"Pendulum-v1 --algo sac {small} --set ent_coef=auto --out run", 20)
    assert torch.all(open_run("run").model.log_ent_coef != 0)  # which is where it starts


def test_the_visits_behind_a_count_bonus_are_restored(monkeypatch):
    stop(monkeypatch, "Maze-continuous-v0 --algo sac --steps 100 --out run", 20)
    resumed = training.Training(open_run("run").experiment, Path("run"), print)
    assert resumed.preset_callbacks[0].visits.sum() == resumed.model.num_timesteps >= 20


def test_a_run_is_resumed_only_as_it_was_begun_and_by_one_process(monkeypatch):
    stop(monkeypatch, f"{TABULAR} --out run", 1)
    assert "--resume" in rlsuite(f"train {TABULAR} --out run", exit_code=1)
    assert "another env" in rlsuite("train --resume run --env-arg crash=mild", exit_code=1)
    with sole_writer(Path("run")):
        assert "Another process" in rlsuite("train --resume run", exit_code=1)


LAKE = "FrozenLake-v1 --algo sarsa --steps 20000"
RELEASED = Path(__file__).with_name("format-1")


def edit_experiment(change):
    path = Path("run/experiment.json")
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


@pytest.mark.parametrize("line", [LAKE, "FrozenLake-v1 --algo a2c --steps 200"])
def test_without_its_checkpoint_a_model_stays_until_the_run_has_passed_it(line, monkeypatch):
    late = int(line.split()[-1]) * 3 // 4
    stop(monkeypatch, f"{line} --seed 0 --out run", late)
    before = Path("run/model.zip").read_bytes()
    shutil.rmtree(next(Path("run").glob("checkpoint-*")))
    assert "model.zip stays as it is" in stop(monkeypatch, "--resume run", 1)
    assert Path("run/model.zip").read_bytes() == before
    rlsuite("train --resume run")
    assert Path("run/model.zip").read_bytes() != before


def test_a_model_that_was_trained_beyond_the_run_is_never_replaced(monkeypatch):
    stop(monkeypatch, f"{LAKE} --seed 0 --out run", 1)
    open_run("run").experiment.make_model().learn(30_000).save("run/model.zip")
    assert "has trained for 30,000 steps" in rlsuite("train --resume run", exit_code=1)
    Path("run/model.zip").rename("mine.zip")
    rlsuite("train --resume run")
    assert (load("mine.zip").num_timesteps, load("run/model.zip").num_timesteps) == (30_000, 20_000)


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("change", [{"settings": {"gamma": 0.5}}, {"steps": 9_000}, {"seed": 1}])
def test_an_edited_experiment_is_not_resumed(change, is_released, monkeypatch):
    if is_released:
        shutil.copytree(RELEASED / "stopped", "run")
    else:
        stop(monkeypatch, f"{LAKE} --seed 0 --out run", 1)
    edit_experiment(lambda saved: saved | change)
    assert "was changed after the run began" in rlsuite("train --resume run", exit_code=1)


def test_a_run_on_a_users_env_is_resumed_only_with_the_same_code(monkeypatch, tmp_path):
    def define(pay):
        Path("my_lake.py").write_text(
            "import gymnasium as gym\nfrom gymnasium.envs.toy_text import FrozenLakeEnv\n"
            "class Lake(FrozenLakeEnv):\n    def step(self, action):\n"
            f"        state, _, *rest = super().step(action)\n        return state, {pay}, *rest\n"
            "gym.register('MyLake-v0', Lake, max_episode_steps=9)"
        )
        sys.modules.pop("my_lake", None)
        gym.registry.pop("MyLake-v0", None)

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    define(1)
    stop(monkeypatch, "my_lake:MyLake-v0 --algo sarsa --steps 200 --out run", 100)
    define(2)
    assert "code has changed" in rlsuite("train my_lake:MyLake-v0 --resume run", exit_code=1)
    define(1)
    assert "from step 100" in rlsuite("train my_lake:MyLake-v0 --resume run")
    del gym.registry["MyLake-v0"]


@pytest.mark.parametrize("name", ["Ours", "Stock"])
def test_a_subclass_goes_on_with_its_own_state_and_is_told_what_it_lacks(name, monkeypatch):
    finished, write = [], results.write_results
    monkeypatch.setattr(results, "write_results", lambda run: finished.append(run) or write(run))
    stop(monkeypatch, f"CartPole-v1 --algo subclasses:{name} --steps 40 --out run", 20)
    assert "snapshots could not be saved" in rlsuite(f"train --resume run --algo subclasses:{name}")
    model = finished[0].model
    assert model.counts["steps"] == model.predictor.bias.item() >= 39


@pytest.mark.parametrize("name", ["Halving", "Flipping", "Stacking"])
def test_an_agent_is_not_scored_without_the_wrapper_that_it_trains_behind(name):
    assert "wraps its env in" in rlsuite(f"train CartPole-v1 --algo subclasses:{name}", 1)


def test_an_agent_may_shape_its_rewards_but_is_reported_in_the_envs():
    train("CartPole-v1 --algo subclasses:Shaping --steps 200")
    with Path("run/progress.csv").open() as file:
        *_, last = csv.DictReader(file)
    assert float(last["rollout/ep_rew_mean"]) == float(last["rollout/ep_len_mean"]) > 8


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no SIGHUP")
def test_a_closed_terminal_leaves_a_checkpoint(monkeypatch):
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    stop(monkeypatch, f"{LAKE} --out run", 1, signal.SIGHUP)
    signal.signal(signal.SIGHUP, previous)
    assert ", from step " in rlsuite("train --resume run")


def test_a_run_is_not_graded_without_its_hooks():
    train("CartPole-v1 --algo subclasses:Hooked --steps 4")
    assert "has a hook" in rlsuite("evaluate run", 1)


def test_a_search_for_modules_makes_no_folder_an_input(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("listing.py").write_text("import os\ndef names(): return os.listdir('levels')")
    Path("levels").mkdir()
    with FilesRead() as files:
        list(pkgutil.iter_modules(["levels"]))
        listing = module_of("listing.py:names")
        assert not [name for name in files.digests() if Path(name).is_dir()]
        listing.names()
    assert "levels" in files.digests()


def test_a_run_is_resumed_only_with_the_same_data_but_its_own_logs_may_grow(monkeypatch, tmp_path):
    Path("paid_lake.py").write_text(
        "from pathlib import Path\nfrom gymnasium.envs.toy_text import FrozenLakeEnv\n"
        "class Lake(FrozenLakeEnv):\n    def step(self, action):\n"
        "        if self.s == 4 and len(Path('log.txt').read_text()) < 60:\n"
        "            Path('log.txt').write_text(Path('log.txt').read_text() + '.')\n"
        "        state, _, *rest = super().step(action)\n"
        "        return state, float(Path('pay.txt').read_text()), *rest\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    Path("log.txt").touch()
    Path("pay.txt").write_text("-1")
    stop(monkeypatch, "paid_lake:Lake --algo sarsa --steps 200 --out run", 100)
    Path("pay.txt").write_text("-2")
    assert "pay.txt has changed" in rlsuite("train paid_lake:Lake --resume run", exit_code=1)
    Path("pay.txt").write_text("-1")
    assert "from step 100" in rlsuite("train paid_lake:Lake --resume run")


def test_another_runs_experiment_is_not_resumed_but_a_reformatted_one_is(monkeypatch):
    stop(monkeypatch, f"{LAKE} --seed 0 --out run", 1)
    stop(monkeypatch, f"{LAKE} --seed 1 --out other", 1)
    shutil.copy("run/experiment.json", "other")
    assert "was changed" in rlsuite("train --resume other", exit_code=1)
    edit_experiment(lambda saved: dict(reversed(saved.items())))
    rlsuite("train --resume run")


def test_a_run_of_a_later_release_is_named_as_such(monkeypatch):
    stop(monkeypatch, f"{LAKE} --out run", 1)
    edit_experiment(lambda saved: saved | {"format": 99})
    assert "upgrade gym-rlsuite" in rlsuite("train --resume run", exit_code=1)


@contextlib.contextmanager
def unwritable(monkeypatch, pattern):
    """Files whose paths match cannot be replaced, as on a full disk or if Windows holds them."""

    def replace(draft, target):
        if target.match(pattern):
            raise PermissionError(f"{target.name} is in use")
        return original(draft, target)

    original = Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        yield


def test_training_goes_on_when_no_checkpoint_can_be_written(monkeypatch):
    train(LAKE, out="unbroken")
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0.0)
    with unwritable(monkeypatch, "checkpoint-*/*"):
        assert "Could not save" in rlsuite(f"train {LAKE} --seed 0 --out run")
    assert_equal_runs("run", "unbroken")


def test_a_stop_that_cannot_be_saved_says_so_and_leaves_the_run(monkeypatch):
    with unwritable(monkeypatch, "*.zip"):
        assert "To finish it, from step 0" in stop(monkeypatch, f"{LAKE} --out run", 5_000)
    rlsuite("train --resume run")


@pytest.mark.parametrize("line", [LAKE, "CliffWalking-classic-v0 --algo value-iteration"])
def test_a_run_whose_model_is_held_open_is_finished_without_training_again(line, monkeypatch):
    steps = train(line, out="unbroken")["steps"]
    with unwritable(monkeypatch, "run/model.zip"):
        assert "model.zip is in use" in rlsuite(f"train {line} --seed 0 --out run", exit_code=1)
    assert f"from step {steps:,}" in rlsuite("train --resume run")
    assert_equal_runs("run", "unbroken")


def test_a_released_run_opens_with_its_result():
    shutil.copytree(RELEASED / "finished", "run")
    experiment, model = open_run("run")
    summary = json.loads(Path("run/summary.json").read_text())
    assert score(experiment.make_env(), model).mean_return == pytest.approx(summary["mean_return"])
    assert "already finished" in rlsuite("train --resume run")


@pytest.mark.parametrize(
    ("name", "done", "steps"),
    [
        ("format-1/stopped", 8_000, 20_000),
        ("format-1/stopped-dqn", 30, 60),
        ("format-2/stopped", 8_000, 20_000),
    ],
)
def test_a_released_run_that_was_stopped_is_finished(name, done, steps):
    shutil.copytree(RELEASED.parent / name, "run")
    assert f"from step {done:,}" in rlsuite("train --resume run")
    with Path("run/progress.csv").open() as file:
        rows = [int(row["time/total_timesteps"]) for row in csv.DictReader(file)]
    assert rows[0] < done < steps <= rows[-1] < steps + 4  # DQN takes four steps at a time


def test_a_run_by_episodes_resumes_to_the_same_model(monkeypatch):
    line = "FrozenLake-v1 --algo sarsa --episodes 400 --seed 0"
    rlsuite(f"train {line} --out whole")
    stop(monkeypatch, f"{line} --out run", 1_500)
    assert "from step" in rlsuite("train --resume run")
    whole, resumed = (open_run(folder).model for folder in ("whole", "run"))
    assert resumed.num_episodes == 400
    assert resumed.q_table.tolist() == whole.q_table.tolist()
    assert whole.q_table.any()


def test_sb3s_own_agents_resume_to_their_episodes(monkeypatch):
    stop(monkeypatch, "FrozenLake-v1 --algo a2c --episodes 12 --seed 0 --out run", 30)
    rlsuite("train --resume run")
    assert json.loads(Path("run/summary.json").read_text())["episodes"] == 12


def test_a_resumed_run_is_told_that_its_changing_env_starts_anew(monkeypatch):
    line = "own_envs:Switching --algo q-learning --steps 2000 --out run"
    stop(monkeypatch, line, 1500)
    assert "the env starts anew" in rlsuite("train own_envs:Switching --resume run")
