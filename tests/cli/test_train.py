import csv
import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from command_line import rlsuite, train
from PIL import Image
from stable_baselines3 import PPO

from gym_rlsuite import exact
from rlsuite_agents import QLearning
from rlsuite_train.runs.folder import open_run

CLIFF = "CliffWalking-classic-v0"


def progress(folder="run"):
    with Path(folder, "progress.csv").open() as file:
        return list(csv.DictReader(file))


def test_the_demo_writes_a_whole_run_beside_the_optimum():
    printed = rlsuite("train Racetrack-L-harsh-v0 --algo q-learning --seed 0")
    [folder] = Path("runs").iterdir()
    assert {each.name for each in folder.iterdir()} == {
        *("model.zip", "progress.csv", "curve.png", "playback.gif", "values.png"),
        *("summary.json", "experiment.json"),
    }
    summary, env = (
        json.loads((folder / "summary.json").read_text()),
        gym.make("Racetrack-L-harsh-v0"),
    )
    achieved = exact.policy_return(env, QLearning.load(folder / "model.zip"))
    assert summary["mean_return"] == achieved == float(progress(folder)[-1]["greedy/return"])
    assert summary["optimal_return"] == exact.optimal_return(env)
    assert 0 < summary["regret"] == pytest.approx(summary["optimal_return"] - achieved)
    assert summary["regret"] < 0.3
    assert f"{achieved:.4f}" in printed
    assert f"{summary['optimal_return']:.4f}" in printed
    assert Image.open(folder / "playback.gif").n_frames > 10


@pytest.mark.usefixtures("no_pictures")
def test_the_command_stays_fused_and_trains_what_learn_would():
    train(f"{CLIFF} --algo q-learning --no-preset --steps 2e4 --set fused=true --set gamma=0.9")
    plain = QLearning("TabularPolicy", gym.make(CLIFF), gamma=0.9, seed=0).learn(20_000)
    np.testing.assert_array_equal(open_run("run").model.q_table, plain.q_table)


@pytest.mark.usefixtures("no_pictures")
def test_runs_get_folders_of_their_own_and_a_drawn_seed_repeats_them():
    for _ in range(2):
        rlsuite(f"train {CLIFF} --algo sarsa --steps 500")
    first, second = (open_run(each) for each in Path("runs").iterdir())
    assert first.experiment.seed != second.experiment.seed
    rlsuite(f"train {CLIFF} --algo sarsa --steps 500 --seed {first.experiment.seed} --out again")
    np.testing.assert_array_equal(open_run("again").model.q_table, first.model.q_table)
    before = Path("again/model.zip").read_bytes()
    assert "already exists" in rlsuite(f"train {CLIFF} --algo sarsa --out again", exit_code=1)
    assert Path("again/model.zip").read_bytes() == before


@pytest.mark.parametrize("algo", ["value-iteration", "policy-iteration"])
def test_a_planner_stops_when_it_has_converged(algo):
    summary = train(f"{CLIFF} --algo {algo}")
    assert (summary["mean_return"], summary["regret"]) == (-13, 0)
    assert summary["steps"] == len(progress()) < 50
    assert float(progress()[-1]["train/residual"]) < 1e-6


def test_without_a_model_the_score_is_sampled_and_the_gif_is_bounded(monkeypatch):
    monkeypatch.setattr("gym_rlsuite.rendering.stage.MOST_FRAMES", 12)
    summary = train("MountainCar-v0 --algo linear-sarsa --steps 900")
    assert summary["optimal_return"] is summary["regret"] is summary["solved_after"] is None
    assert -200 <= summary["mean_return"] < -80
    assert 1 < Image.open("run/playback.gif").n_frames <= 12
    assert Path("run/values.png").exists()


@pytest.mark.usefixtures("no_pictures")
def test_solved_after_counts_training_episodes():
    easy = "FrozenLake-v1 --env-arg is_slippery=false --set exploration_final_eps=0"
    summary = train(f"{easy} --algo q-learning --steps 20000")
    assert 0 < summary["solved_after"] < summary["episodes"] - 100
    assert "solved_after" not in train(f"{CLIFF} --algo q-learning --steps 100", out="other")


def test_a_policy_that_never_ends_still_gives_strict_json(monkeypatch):
    monkeypatch.setattr("gym_rlsuite.rendering.stage.MOST_FRAMES", 3)
    summary = train("CliffWalking-v1 --algo q-learning --steps 5")
    assert (summary["mean_return"], summary["success_probability"]) == (None, 0)
    assert progress()[-1]["greedy/return"] == "-inf"


@pytest.mark.usefixtures("no_pictures")
def test_a_stock_model_opens_both_safely_and_with_its_own_load():
    summary = train("FrozenLake-v1 --algo ppo --steps 64 --set n_steps=64")
    ours, theirs = open_run("run").model, PPO.load("run/model.zip", device="cpu")
    np.testing.assert_array_equal(*(each.policy.parameters_to_vector() for each in (ours, theirs)))
    assert summary["mean_return"] == exact.policy_return(gym.make("FrozenLake-v1"), theirs)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Racetrack-L-hash-v0 --algo sarsa", "Did you mean 'Racetrack-L-harsh-v0'?"),
        ("no_such_module:Thing-v0 --algo sarsa", "no_such_module"),
        (f"{CLIFF} --algo qlearning", "Did you mean 'q-learning'?"),
        (CLIFF, "Give --algo"),
        (f"{CLIFF} --algo sarsa --set gama=0.9", "Did you mean 'gamma'?"),
        (f"{CLIFF} --algo ppo --set n_step=8", "Did you mean 'n_steps'?"),
        (f"{CLIFF} --algo sarsa --set gamma", "KEY=VALUE"),
        (f"{CLIFF} --algo sarsa --set gamma=1.5", "gamma must be a number in [0, 1]"),
        (f"{CLIFF} --algo dqn --set gamma=1.5", "gamma must be a number in [0, 1]"),
        (f"{CLIFF} --algo ppo --set ent_coef=much", "ent_coef must be a number"),
        (f"{CLIFF} --algo ppo --set policy_kwargs.net_arc=[8]", "Did you mean 'net_arch'?"),
        (f"{CLIFF} --algo ppo --set n_steps=64 --set target_kl=x", "ppo failed at step 64"),
        (f"{CLIFF} --algo sarsa --set policy_kwargs.x=1", "'x'"),
        (f"{CLIFF} --algo sarsa --set exploration=[/bold]", "'[/bold]'"),
        (f"{CLIFF} --algo sarsa --set learning_rate=lin_x", "learning_rate must be a number"),
        (f"{CLIFF} --algo sarsa --set seed=1", "option"),
        (f"{CLIFF} --algo sarsa --steps 0", "steps must be"),
        (f"{CLIFF} --algo sarsa --env-arg slipp=0.1", "Did you mean 'slip'?"),
        ("FrozenLake-v1 --algo sarsa --env-arg map_name=5x5", "map_name='5x5'"),
        ("Racetrack-v0 --algo sarsa --env-arg track=../broken.txt", "broken.txt, line 2"),
        ("Racetrack-v0 --algo sarsa --env-arg track=gone.txt", "gone.txt"),
        ("CartPole-v1 --algo q-learning", "LinearPolicy"),
        ("Maze-continuous-v0 --algo sarsa", "Discrete actions"),
        ("Banana-v0 --algo value-iteration", "No exact model"),
        (f"{CLIFF} --algo sac", "Box"),
        ("Blackjack-v1 --algo ppo", "Tuple"),
        (f"{CLIFF} --algo sarsa --watch-after 1", "no display"),
        (f"{CLIFF} --algo sarsa --out ../broken.txt", "already exists"),
        ("MountainCar-v0 --algo linear-q --set learning_rate=1e30 --out a/b", "learning_rate"),
        ("--resume nowhere", "no run"),
        ("--resume nowhere --steps 5", "takes no settings"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(line, message, monkeypatch):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
    Path("broken.txt").write_text("S..\n.?F\n")
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    printed = rlsuite(f"train {line}", exit_code=1)
    assert message in printed.partition("Error: ")[2]
    assert not any(Path().iterdir())


def test_help_and_solve_stay_light():
    script = """
import sys
from rlsuite_train.cli import app
app(["--help"], standalone_mode=False)
assert not {"numpy", "gymnasium", "matplotlib"} & sys.modules.keys()
app(["solve", "CliffWalking-classic-v0"], standalone_mode=False)
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_users_own_env_in_the_current_folder_needs_no_picture():
    Path("my_corner.py").write_text(
        """import gymnasium as gym
class Corner(gym.Env):
    observation_space = gym.spaces.Tuple([gym.spaces.Discrete(3), gym.spaces.Discrete(2, start=5)])
    action_space = gym.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return (0, 5), {}
    def step(self, action):
        return (2, 6), float(action), True, False, {}
gym.register("Corner-v0", Corner)"""
    )
    try:
        summary = train("my_corner:Corner-v0 --algo q-learning --steps 200")
    finally:
        del gym.registry["Corner-v0"], sys.modules["my_corner"]
    assert (summary["mean_return"], summary["exact"]) == (1, True)
    assert Path("run/values.png").exists()
    assert not Path("run/playback.gif").exists()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("train Racetrack-v0 --algo sarsa --set alpha=0.1", "Did you mean 'learning_rate'"),
        ("train Racetrack-v0 --algo sarsa --set track=mine.txt", "--env-arg"),
        ("solve mine.txt", "--env-arg track=mine.txt"),
    ],
)
def test_a_beginners_slip_gets_advice_by_meaning_rather_than_by_spelling(line, advice):
    Path("mine.txt").write_text("S.F")
    assert advice in rlsuite(line, exit_code=1)


def test_the_version_is_the_installed_one():
    assert rlsuite("--version") == f"gym-rlsuite {metadata.version('gym-rlsuite')}\n"
