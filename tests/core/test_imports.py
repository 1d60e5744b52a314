"""Imports go one way: rlsuite_train -> rlsuite_agents -> gym_rlsuite."""

import ast
import graphlib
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


def test_no_modules_import_each_other_even_for_types():
    paths = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for root in map(
            ROOT.joinpath, ("gym_rlsuite", "agents/rlsuite_agents", "train/rlsuite_train")
        )
        for path in root.rglob("*.py")
    }
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports(path)}
        - {module}
        for module, path in paths.items()
    }
    assert "gym_rlsuite.mdp" in graph["gym_rlsuite.env"]
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError


def test_the_loops_know_no_agent():
    agents = tuple(
        f"rlsuite_agents.{name}" for name in ("core.agent", "core.learning", "td", "deep")
    )
    for path in (ROOT / "agents/rlsuite_agents/loops").glob("*.py"):
        assert not [name for name in imports(path) if name.startswith(agents)], path
