import sys

import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # a module:Id adds the folder to it


@pytest.fixture
def no_pictures(monkeypatch):
    """They take most of a short run's time."""
    for name in ("draw_curve", "draw_value_map", "_draw_playback"):
        monkeypatch.setattr(f"rlsuite_train.runs.results.{name}", lambda *_: None)
