from pathlib import Path

import numpy as np
import pytest
from command_line import rlsuite, train
from PIL import Image

from gym_rlsuite.exact import FiniteMDP
from gym_rlsuite.plot import likeliest_route
from gym_rlsuite.registry import ENV_IDS
from gym_rlsuite.rendering.stage import Stage
from gym_rlsuite.rendering.viewer import Viewer
from rlsuite_train.experiment import Experiment
from rlsuite_train.playback import open_stage, set_overlays
from rlsuite_train.runs.folder import open_run

CLIFF = "CliffWalking-classic-v0"


@pytest.fixture
def shown(monkeypatch):
    """The caption and step of each picture that a window shows. It waits for none of them."""
    pictures = []

    def show(viewer):
        viewer.frame()
        pictures.append((viewer.caption, viewer.env.episode_steps))

    monkeypatch.setattr(Viewer, "show", show)
    monkeypatch.setattr(Stage, "rest", lambda _: None)
    monkeypatch.setattr("rlsuite_train.runs.watcher.require_display", lambda: None)
    return pictures


def test_envs_lists_every_id():
    lines = {line.split()[0]: line.split() for line in rlsuite("envs").splitlines() if line}
    assert lines.keys() >= set(ENV_IDS)
    assert (lines["Maze-v0"][-1], lines["Banana-v0"][-2:]) == ("yes", ["300", "no"])


def test_solve_prints_the_optimum_and_draws_the_route_along_the_edge():
    printed = rlsuite("solve CliffWalking-terminal-v0")
    assert "38.000000" in printed
    assert "1 2 3 4 5 6 7 8 9 0 1 2" in printed
    assert "0 C C C C C C C C C C 3" in printed
    assert Image.open("runs/CliffWalking-terminal-v0_route.png").width > 400


def test_solve_tells_the_time_limit_and_the_discount_apart():
    printed = rlsuite("solve FrozenLake-v1 --out lake.gif")
    assert "0.744190" in printed
    assert "0.823529" in printed
    assert Image.open("lake.gif").n_frames == 7
    assert "0.542026" in rlsuite("solve FrozenLake-v1 --gamma 0.99")


def test_solve_draws_values_where_there_is_no_route():
    assert "Gambler-v0_values.png" in rlsuite("solve Gambler-v0")
    assert Image.open("runs/Gambler-v0_values.png").width > 400
    assert ".png" in rlsuite("solve Gambler-v0 --out stakes.gif", exit_code=1)


def test_solve_takes_a_track_file():
    Path("[bold]track.txt").write_text("S.F\n")
    assert "-2.250000" in rlsuite("solve Racetrack-v0 --env-arg 'track=[bold]track.txt'")


def test_the_route_is_the_likeliest_success_rather_than_the_shortest():
    start = [(0.1, 3, 1.0, True), (0.5, 2, 0.0, True), (0.4, 1, 0.0, False)]
    ending = [(1.0, 3, 1.0, True)]
    mdp = FiniteMDP.from_transitions([[start], [ending], [ending], [ending]])
    assert [stop.state for stop in likeliest_route(mdp, np.zeros(4, int))] == [0, 1, 3]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve Banana-v0", "No exact model"),
        (f"solve {CLIFF} --gamma 2", "gamma must be"),
        (f"solve {CLIFF} --out route.doc", "'.png'"),
        ("play runs/gone", "no run at runs/gone"),
        ("play .", "no experiment.json"),
        ("play Maze-v1", "Did you mean 'Maze-v0'?"),
        ("play Maze-v0 --gif out.gif", "need one"),
        ("play Taxi-v4", "no keys"),
    ],
)
def test_bad_input_gets_one_message(line, message, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert message in rlsuite(line, exit_code=1)


@pytest.mark.usefixtures("no_pictures")
def test_play_replays_a_run_in_a_window_and_into_a_gif(shown):
    train(f"{CLIFF} --algo value-iteration")
    assert rlsuite("play run --episodes 2").count("return -13, length 13") == 2
    assert [step for _, step in shown] == [*range(14)] * 2
    rlsuite("play run/model.zip --gif plain.gif")
    rlsuite("play run --gif values.gif --overlay values")
    assert Image.open("plain.gif").n_frames == 14
    assert Path("plain.gif").read_bytes() != Path("values.gif").read_bytes()
    assert "'policy'" in rlsuite("play run --overlay visits", exit_code=1)


@pytest.mark.usefixtures("shown")
def test_a_person_drives_until_the_window_closes(monkeypatch):
    directions = iter([(0, -1), *[(1, 0)] * 11, (0, 1), (0, -1), None])
    monkeypatch.setattr(Viewer, "keyboard_action", lambda self: self.key_map.get(next(directions)))
    assert rlsuite(f"play {CLIFF}").strip() == "Episode 1: return -13, length 13"


@pytest.mark.usefixtures("no_pictures")
def test_watching_begins_after_the_episodes_and_changes_nothing(shown):
    line = f"{CLIFF} --algo q-learning --steps 20000 --set fused=true"
    train(line, out="unwatched")
    assert not shown
    train(f"{line} --watch-after 300")
    assert shown[0] == ("q-learning after 300 episodes", 0)
    assert 1 < len({caption for caption, _ in shown}) <= 11
    np.testing.assert_array_equal(*(open_run(each).model.q_table for each in ("run", "unwatched")))


@pytest.mark.parametrize(
    ("env_id", "algo"),
    [
        *(("Maze-v0", algo) for algo in ("sarsa", "linear-ac", "per-ddqn", "rainbow", "qrdqn")),
        *(("Maze-continuous-v0", algo) for algo in ("ppo", "sac", "tqc")),
        (CLIFF, "dqn"),
    ],
)
def test_every_kind_of_model_gives_values_and_a_policy_to_draw(env_id, algo):
    viewer = (stage := open_stage(env_id, {}, 0)).viewer
    set_overlays(stage, Experiment.create(env_id, algo, seed=0).make_model())
    plain, viewer.overlay = viewer.frame(), "policy"
    assert np.isfinite(viewer.overlays["values"]).all()
    assert (viewer.frame() != plain).any()
