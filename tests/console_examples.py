"""Runs the manual's `console` blocks, with short budgets and the files that they speak of."""

import contextlib
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from command_line import rlsuite

from gym_rlsuite.rendering.viewer import Viewer
from rlsuite_train.episodes import EpisodeRecorder

SHORTER = {  # of two equal options, the last counts
    "rlsuite train": "--steps 200",
    "rlsuite compare": "--steps 200 --seeds 2 --points 1 --jobs 1",
    "rlsuite reproduce": "--quick --jobs 1",
    "python -m rlsuite_train.zoo train": "-n 200",
    "python -m rlsuite_train.zoo enjoy": "-n 20 --no-render",
    "dask scheduler": "--port {port} --no-dashboard --dashboard-address 127.0.0.1:0",
    "dask worker": "--nworkers 1 --no-nanny --host 127.0.0.1 --no-dashboard "
    "--dashboard-address 127.0.0.1:0",
}
RULED_OUT = {"--episodes": "--steps", "--resume": "--steps", "--scheduler": "--jobs"}

MY_MODULE = """
import gymnasium as gym
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv

class Mine(FrozenLakeEnv):
    def __init__(self, size=4, render_mode=None):
        super().__init__(render_mode, ["S" + "F" * size + "G"])

gym.register("Mine-v0", Mine, max_episode_steps=20)
"""


def stopped_run(line):
    def press_ctrl_c(_):
        signal.raise_signal(signal.SIGINT)
        return True

    with mock.patch.object(EpisodeRecorder, "_on_step", press_ctrl_c):
        rlsuite(f"train {line} --steps 200", exit_code=130)


def zero_table(path, env_id):
    env = gym.make(env_id)
    np.savetxt(path, np.zeros((env.observation_space.nvec.prod(), env.action_space.n)), "%d", ",")


PROPS = {
    "mine.txt": lambda: Path("mine.txt").write_text("S..\n..F\n"),
    "my_q_table.csv": lambda: zero_table("my_q_table.csv", "Racetrack-L-mild-v0"),
    "my_module": lambda: Path("my_module.py").write_text(MY_MODULE),
    "runs/mine": lambda: stopped_run(
        "my_module:Mine-v0 --algo sarsa --env-arg size=5 --out runs/mine"
    ),
    "runs/Banana-v0_per-ddqn_1": lambda: stopped_run("Banana-v0 --algo per-ddqn"),
}
"""What a command may take for granted, made in this order when one first names it.

A `module:Name` needs no entry here if a Python block of its page defines `Name`.
"""


class Console(contextlib.ExitStack):
    """One page's shell. What runs in the background ends with it."""

    def __init__(self, python_blocks):
        super().__init__()
        self.python_blocks, self.made = python_blocks, set()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        patch = self.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(sys, "path", [*sys.path, str(Path.cwd())])
        patch.setattr(Viewer, "show", show_and_close)

    def run(self, block):
        for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
            line, _, shown = example.partition("\n")
            line = shlex.join(shlex.split(line, comments=True))
            if not line.startswith(("make ", "pip ")):
                self._provide_for(line)
                self._run(self._shortened(line), shown)

    def _run(self, line, shown):
        program, *arguments = shlex.split(line)
        if program == "rlsuite":
            fails = re.search(r"\bFAILED\b|^Error:", shown, re.M)
            printed = rlsuite(shlex.join(arguments), exit_code=int(bool(fails)))
            assert " ".join(shown.partition("\n")[0].split()) in " ".join(printed.split())
        elif program == "dask":
            process = self.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", program, *arguments], stderr=subprocess.PIPE, text=True
                )
            )
            self.callback(process.kill)
            assert any(re.search("Scheduler at|Registered to", each) for each in process.stderr)
        else:
            assert program == "python", f"No way to run: {line}"
            subprocess.run([sys.executable, *arguments], check=True)

    def _shortened(self, line):
        line = re.sub(r"\b\d+\.\d+\.\d+\.\d+", "127.0.0.1", line).replace(":8786", f":{self.port}")
        options = next((each for start, each in SHORTER.items() if line.startswith(start)), "")
        for given, other in RULED_OUT.items():
            options = re.sub(rf"{other} \S+", "", options) if given in line else options
        line = re.sub(r"--episodes \S+", "--episodes 2", line)
        return f"{line} {options.format(port=self.port)}"

    def _provide_for(self, line):
        for name, make in PROPS.items():
            if name in line and name not in self.made and not Path(name).exists():
                self.made.add(name)
                self.callback(sys.modules.pop, name, None)
                make()
        for module, name in re.findall(r"(\w+):(\w+)", line):
            for block in self.python_blocks:
                if re.search(rf"^(class|def) {name}\b|register\(\s*(id=)?.{name}\b", block, re.M):
                    Path(f"{module}.py").write_text(block, "utf-8")
                    self.callback(sys.modules.pop, module, None)


def show_and_close(viewer, show=Viewer.show):
    """Close the window after its first picture, as a person would in the end."""
    show(viewer)
    viewer.closed = True
