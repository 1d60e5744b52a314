"""The manual's Python and console blocks run, and every link leads somewhere."""

import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import gymnasium as gym
import pytest
from console_examples import Console

import gym_rlsuite  # noqa: F401

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def name(path):
    return str(path.relative_to(ROOT))


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    registered = set(gym.registry)
    yield tmp_path
    for env_id in set(gym.registry) - registered:
        del gym.registry[env_id]


PAGES_WITH_CODE = [
    pytest.param(page, marks=[pytest.mark.slow] * (page.name == "rl-zoo.md"))
    for page in PAGES
    if blocks(page)
]


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=name)
def test_the_code_on_a_page_runs(page, sandbox):
    script = sandbox / "page.py"  # a real file, since the compile cache reads a kernel's source
    steps = [text if kind == "python" else f"_console({text!r})" for kind, text in blocks(page)]
    script.write_text("\n".join(steps), "utf-8")
    with Console([text for kind, text in blocks(page) if kind == "python"]) as console:
        runpy.run_path(str(script), {"_console": console.run}, "__main__")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [name(page) for page in PAGES[1:] if f"({name(page)})" not in readme] == []


@pytest.mark.parametrize(
    "module",
    ["gym_rlsuite", "gym_rlsuite.exact", "gym_rlsuite.plot", "rlsuite_agents", "rlsuite_train"],
)
def test_the_reference_lists_just_the_exported_names(module):
    assert sorted(listed_under(f"`{module}`")) == sorted(importlib.import_module(module).__all__)


def test_the_references_other_names_exist():
    names = listed_under("In other modules")
    assert len(names) > 10
    assert all(callable(pkgutil.resolve_name(each)) for each in names)


def listed_under(heading):
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    section = text.split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"`(.*?)`", "".join(re.findall(r"^\|(.*?)\|", section, re.M)))
