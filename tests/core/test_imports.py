"""Imports go one way: rlsuite_train -> rlsuite_agents -> gym_rlsuite."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ENVIRONMENTS = tuple(f"gym_rlsuite.{name}" for name in ("racetrack", "cliff", "maze", "banana"))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        (
            "gym_rlsuite",
            ("rlsuite_agents", "rlsuite_train", "torch", "stable_baselines3", "sb3_contrib"),
        ),
        ("agents/rlsuite_agents", ("rlsuite_train", "pygame", *ENVIRONMENTS)),
    ],
)
def test_a_layer_imports_nothing_above_it(folder, forbidden):
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    assert [
        (path.name, name) for path in files for name in imports(path) if name.startswith(forbidden)
    ] == []
