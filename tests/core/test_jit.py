"""The compile cache, tried in new processes on a package of two files."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import types
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest

from gym_rlsuite.jit import compiled, kernel_methods
from gym_rlsuite.streams import Stream

PARTS = """
from typing import NamedTuple
from gym_rlsuite.jit import kernel, kernel_methods
from constants import OFFSET

@kernel
def twice(x):
    return 2 * x + OFFSET

@kernel_methods
class Doubler(NamedTuple):
    x: int
    def value(self):
        return twice(self.x)

@kernel_methods
class Negater(NamedTuple):
    x: int
    def value(self):
        return -self.x
"""
MAIN = """
import sys
import parts
from gym_rlsuite.jit import compiled

@compiled
def value_of(part):
    return part.value()

print([value_of(getattr(parts, name)(5)) for name in sys.argv[1:]])
"""


@pytest.fixture
def start(tmp_path):
    for name, text in {"constants.py": "OFFSET = 0", "parts.py": PARTS, "main.py": MAIN}.items():
        (tmp_path / name).write_text(text)

    def start(*names, **variables):
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | variables
        command, pipe = [sys.executable, "main.py", *names], subprocess.PIPE
        return subprocess.Popen(
            command, cwd=tmp_path, env=environment, stdout=pipe, stderr=pipe, text=True
        )

    return start


def finish(process):
    """What it printed, and whether it said that it was compiling."""
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    return out.strip(), "compiling" in errors


def test_a_second_process_hits_the_cache_and_an_edit_to_another_file_misses_it(start, tmp_path):
    assert finish(start("Doubler")) == ("[10]", True)
    assert finish(start("Doubler")) == ("[10]", False)
    (tmp_path / "parts.py").write_text(PARTS.replace("2 * x", "3 * x"))
    assert finish(start("Doubler")) == ("[15]", True)
    (tmp_path / "constants.py").write_text("OFFSET = 1")
    assert finish(start("Doubler")) == ("[16]", True)


def test_an_upgrade_under_a_running_process_leaves_no_stale_code(start, tmp_path):
    upgraded = PARTS.replace("2 * x", "3 * x")
    upgrade = f"import parts; open('parts.py', 'w').write({upgraded!r})"
    (tmp_path / "upgrade.py").write_text(f"import os\nif os.environ.get('UPGRADE'): {upgrade}")
    (tmp_path / "main.py").write_text("import upgrade" + MAIN)
    assert finish(start("Doubler", UPGRADE="now")) == ("[10]", True)
    assert finish(start("Doubler")) == ("[15]", True)


def test_processes_that_start_at_once_on_a_cold_cache_do_not_mix_up_classes(start):
    processes = [start(name) for name in ("Doubler", "Negater", "Doubler", "Negater")]
    assert [finish(each)[0] for each in processes] == ["[10]", "[-5]"] * 2
    assert finish(start("Doubler", "Negater")) == ("[10, -5]", False)


def test_with_no_writable_folder_it_compiles_uncached(start, tmp_path):
    (tmp_path / "__pycache__").touch()  # a file in a folder's place stops even root
    blocked = str(tmp_path / "__pycache__")
    variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked)
    assert [finish(start("Doubler", **variables)) for _ in range(2)] == [("[10]", True)] * 2


@kernel_methods
class Drawer(NamedTuple):
    stream: Stream

    def draw(self):
        return self.stream.between(-2.0, 3.0)


@compiled
def draw(drawer):
    return drawer.draw()


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937])
def test_kernels_and_python_draw_from_one_sequence(bits):
    generator, twin = np.random.Generator(bits(1)), np.random.Generator(bits(1))
    drawer = Drawer(Stream.of(generator))
    mixed = [draw(drawer), generator.uniform(-2, 3), drawer.draw(), draw(drawer)]
    assert mixed == twin.uniform(-2, 3, 4).tolist()


settings = types.ModuleType("settings")
TABLE = np.zeros(2)


@numba.njit
def from_table():
    return TABLE[0]


def test_machine_code_follows_the_values_that_it_has_frozen():
    bonus, settings.weight = 0, 1

    @kernel_methods
    class Sum(NamedTuple):
        x: int

        def draw(self):
            return self.x * settings.weight + bonus + from_table()

    results = [draw(Sum(1))]
    settings.weight = 2
    results.append(draw(Sum(1)))
    bonus = 10
    results.append(draw(Sum(1)))
    TABLE[0] = 100
    assert [*results, draw(Sum(1))] == [1, 2, 12, 112]


def test_a_stream_keeps_its_generator_alive_and_a_copy_has_its_own():
    stream = Stream.of(np.random.default_rng(1))
    gc.collect()
    twin, expected = copy.deepcopy(stream), np.random.default_rng(1).uniform(-2, 3)
    assert draw(Drawer(stream)) == draw(Drawer(twin)) == expected


_TRAIN_ALL = """
import pickle, sys
from every_agent import AGENTS, make, outcome
in_torch = dict.fromkeys(["PERDoubleDQN", "Rainbow"], {"backend": "torch"})
runs = {name: make(name, **in_torch.get(name, {})) for name in AGENTS}
pickle.dump({name: outcome(each.learn(150)) for name, each in runs.items()}, sys.stdout.buffer)
"""


def test_with_the_compiler_off_every_agent_trains_to_the_same_bits():
    def run(**variables):
        command, folder = [sys.executable, "-c", _TRAIN_ALL], Path(__file__).parents[1]
        return pickle.loads(
            subprocess.check_output(command, cwd=folder, env=os.environ | variables)
        )

    interpreted, fused = run(NUMBA_DISABLE_JIT="1"), run()
    assert [name for name in fused if interpreted[name] != fused[name]] == []
