"""Importing RL Zoo patches Gymnasium, so all of it runs in one other process."""

import importlib.util
import json
import subprocess
import sys

import gymnasium as gym
import pytest

import rlsuite_agents
from gym_rlsuite import exact
from rlsuite_train.algorithms import ALGORITHMS, algorithm
from rlsuite_train.presets import preset_for

yaml = pytest.importorskip("yaml")

CLIFF = "CliffWalking-classic-v0"
LEARNERS = {
    name: CLIFF if "TabularPolicy" in each.maker.policy_aliases else "CartPole-v1"
    for name in ALGORITHMS
    if (each := algorithm(name)).is_ours and not each.is_planner
}
SHORT = "-n 600 --eval-freq 300 --eval-episodes 1 --save-freq 300 --seed 0"
COMMANDS = {
    **{name: f"train --algo {name} --env {env} {SHORT}" for name, env in LEARNERS.items()},
    **{
        f"enjoy {name}": f"enjoy --algo {name} --env {env} --no-render -n 30"
        for name, env in LEARNERS.items()
    },
    "whole": f"train --algo q-learning --env {CLIFF} --seed 0 --eval-freq -1 -f whole",
    "enjoy whole": f"enjoy --algo q-learning --env {CLIFF} --no-render -n 30 -f whole",
    "planner": f"train --algo value-iteration --env {CLIFF}",
    "classes": "train --algo sac --env Maze-continuous-v0 -n 9 --eval-freq -1",
    "stock": "train --algo a2c --env Maze-v0 -n 32",
    "search": "train --algo per-ddqn --env CartPole-v1 -n 60 -optimize --n-trials 1 -f search"
    " --n-evaluations 1 --eval-episodes 1 --no-optim-plots",
    "files": "hyperparams files",
    "own file": f"train --algo sarsa --env {CLIFF} -n 9 --conf-file files/sarsa.yml -f own",
}
SCRIPT = """
import contextlib, io, json, pathlib, sys
from rlsuite_train.zoo.__main__ import main
printed = {}
for name, line in json.loads(sys.argv[1]).items():
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            main(line.split())
        except SystemExit as error:
            print(error)
    printed[name] = output.getvalue()
pathlib.Path("printed.json").write_text(json.dumps(printed))
"""


def test_the_zoo_trains_every_learner_fused_and_plays_it(tmp_path):
    if not importlib.util.find_spec("rl_zoo3"):
        pytest.skip("needs the zoo extra")
    subprocess.run([sys.executable, "-c", SCRIPT, json.dumps(COMMANDS)], cwd=tmp_path, check=True)
    printed = json.loads((tmp_path / "printed.json").read_text())

    def model_of(algo, env, folder="logs"):
        return rlsuite_agents.load(tmp_path / folder / algo / f"{env}_1" / f"{env}.zip")

    assert {name: text[-300:] for name, text in printed.items() if "Error: " in text} == {}
    for name, env in LEARNERS.items():
        assert "Using the fused loop" in printed[name], name
        assert "Eval num_timesteps=300" in printed[name], name
        assert model_of(name, env).num_timesteps == 600
        assert f"Loading logs/{name}" in printed[f"enjoy {name}"]
    assert (
        model_of("q-learning", CLIFF, "whole").num_timesteps
        == preset_for("q-learning", CLIFF, 48).steps
    )
    assert "Episode Reward: -13.00" in printed["enjoy whole"]
    assert exact.policy_return(gym.make(CLIFF), model_of("value-iteration", CLIFF)) == -13
    assert "Saving to logs/a2c/Maze-v0_1" in printed["stock"]
    assert "Saving to logs/sac" in printed["classes"]
    assert "Number of finished trials:  1" in printed["search"]
    entries = yaml.safe_load((tmp_path / "files" / "per-ddqn.yml").read_text())
    assert entries["atari"]["frame_stack"] == 4
    assert (
        entries["LunarLander-v3"]["n_timesteps"] == preset_for("per-ddqn", "LunarLander-v3").steps
    )
    assert entries["LunarLander-v3"]["dueling"]
    assert "from: files/sarsa.yml" in printed["own file"]
    for name in LEARNERS:
        entry = yaml.safe_load((tmp_path / "files" / f"{name}.yml").read_text())["CartPole-v1"]
        assert entry["n_timesteps"] == preset_for(name, "CartPole-v1").steps
