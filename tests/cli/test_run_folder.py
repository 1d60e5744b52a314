"""A run's folder may come from anyone."""

import base64
import io
import json
import pickle
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from command_line import rlsuite, train

from rlsuite_train.runs.folder import open_run

pytestmark = pytest.mark.usefixtures("no_pictures")


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("mark"),)


def edit_experiment(**changes):
    path = Path("run/experiment.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def replace_member(name, data):
    with zipfile.ZipFile("run/model.zip") as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile("run/model.zip", "w") as archive:
        for each, contents in (members | {name: data}).items():
            archive.writestr(each, contents)


def test_no_pickle_in_a_stock_model_runs():
    train("FrozenLake-v1 --algo a2c --steps 16")
    pickled = base64.b64encode(pickle.dumps(LeavesAMark())).decode()
    replace_member("data", json.dumps({"policy_class": {":serialized:": pickled}}))
    assert open_run("run").model.predict(0)[0] in range(4)
    torch.save(LeavesAMark(), weights := io.BytesIO())
    replace_member("policy.pth", weights.getvalue())
    assert "more than plain weights" in rlsuite("play run --gif out.gif", exit_code=1)
    Path("run/model.zip").write_text("cut short")
    assert "damaged" in rlsuite("play run --gif out.gif", exit_code=1)
    assert not Path("mark").exists()


def test_only_the_user_can_name_a_module(monkeypatch):
    train("FrozenLake-v1 --algo sarsa --steps 10")
    Path("students_module.py").write_text("")
    monkeypatch.syspath_prepend(Path.cwd())  # as under `python -m`
    edit_experiment(env="students_module:FrozenLake-v1")
    assert "could run other code" in rlsuite("play run --gif out.gif", exit_code=1)
    assert "students_module" not in sys.modules
    open_run("run", env="students_module:FrozenLake-v1")
    assert sys.modules.pop("students_module")


def test_only_the_user_can_name_a_path():
    Path("mine.txt").write_text("S..F\n")
    train("Racetrack-v0 --algo sarsa --steps 10 --env-arg track=mine.txt")
    edit_experiment(env_args={"track": "mine.txt"})
    assert "could be a path" in rlsuite("play run --gif out.gif", exit_code=1)
    rlsuite("play run --gif out.gif --env-arg track=mine.txt")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algo": "os.system"}, "Unknown algorithm"),
        ({"algo": "q-learning"}, "holds a SARSA model"),
        ({"wrappers": {"os:system": {}}}, "Unknown wrapper"),
        ({"settings": 3}, "no settings"),
        ({"env": "Taxi-v4"}, "The model was built for"),
        ({"env_args": {"render_mode": "human"}}, "render_mode"),
    ],
)
def test_an_edited_description_is_refused_with_the_cause(changes, message):
    train("FrozenLake-v1 --algo sarsa --steps 10")
    edit_experiment(**changes)
    assert message in rlsuite("play run --gif out.gif", exit_code=1)


def test_a_stock_network_too_large_to_make_is_refused():
    train("FrozenLake-v1 --algo a2c --steps 16")
    edit_experiment(settings={"policy_kwargs": {"net_arch": [10**8]}})
    assert "over the limit" in rlsuite("play run --gif out.gif", exit_code=1)
