import gc
import weakref
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes
from stable_baselines3.common.monitor import Monitor

from gym_rlsuite import exact
from rlsuite_agents import SARSA, QLearning
from rlsuite_agents.loops.stepped import SteppedLoop
from rlsuite_train import Contender, compare

CLIFF, LAKE = "CliffWalking-classic-v0", "FrozenLake-v1"
CONSTANT = {"learning_rate": 0.5, "exploration_initial_eps": 0.1, "exploration_final_eps": 0.1}


def test_a_run_is_the_plain_learn_call_scored_exactly():
    found = compare(LAKE, ["sarsa"], steps=20_000, seeds=2, first_seed=7, points=4, preset=False)
    model = SARSA("TabularPolicy", gym.make(LAKE), seed=8).learn(20_000)
    run = found.runs.query("seed == 8")
    assert list(run["step"]) == [5_000, 10_000, 15_000, 20_000]
    assert run["return"].iloc[-1] == exact.policy_return(gym.make(LAKE), model) > 0


def test_the_episode_table_is_what_a_monitor_sees():
    found = compare(CLIFF, "q-learning", settings=CONSTANT, episodes=70, seeds=1, preset=False)
    env = Monitor(gym.make(CLIFF))
    QLearning("TabularPolicy", env, seed=0, **CONSTANT).learn(10**6, StopTrainingOnMaxEpisodes(70))
    assert list(found.episodes["return"]) == env.get_episode_rewards()
    assert list(found.episodes["length"]) == env.get_episode_lengths()
    assert list(found.runs["episode"]) == list(range(7, 71, 7))
    assert found.finals["training_return"][0] == pytest.approx(np.mean(env.get_episode_rewards()))


def test_a_long_run_is_binned():
    found = compare(CLIFF, ["sarsa"], episodes=30_000, seeds=1, episode_rows=50)
    assert 25 <= len(found.episodes) <= 50
    assert found.episodes["episode"].iloc[-1] == 30_000


@pytest.mark.parametrize("algo", ["q-learning", "dqn"])
def test_with_a_budget_of_episodes_the_schedules_follow_the_episodes(algo):
    settings = {"exploration_initial_eps": 1, "exploration_final_eps": 0, "exploration_fraction": 1}
    settings |= {"learning_starts": 10**6} if algo == "dqn" else {}

    def epsilon(env, model):
        return {"epsilon": model.exploration_rate}

    found = compare(
        LAKE, [algo], settings=settings, episodes=20, seeds=1, points=1, measure=epsilon
    )
    assert found.finals["epsilon"][0] <= 0.051
    assert found.finals["episode"][0] == 20


@pytest.mark.parametrize("budget", [{"steps": 5_000}, {"episodes": 300}])
def test_sweeps_fuse_and_neither_the_loop_nor_the_scoring_changes_a_run(budget, monkeypatch):
    stepped = compare(LAKE, ["sarsa"], settings={"fused": False}, seeds=2, points=1, **budget)
    monkeypatch.delattr(SteppedLoop, "advance")
    fused = compare(LAKE, ["sarsa"], seeds=2, points=7, **budget)
    assert_frame_equal(stepped.finals, fused.finals)
    assert_frame_equal(stepped.episodes, fused.episodes)


def test_a_run_does_not_depend_on_what_else_is_in_the_sweep():
    grid = {"learning_rate": [0.5, 0.1]}
    many = compare(LAKE, ["q-learning", "sarsa"], grid=grid, steps=5_000, seeds=3).runs
    alone = compare(
        LAKE, ["sarsa"], settings={"learning_rate": 0.1}, steps=5_000, seeds=1, first_seed=2
    ).runs
    same = many.query("algo == 'sarsa' and learning_rate == 0.1 and seed == 2")
    assert_frame_equal(same.drop(columns="learning_rate").reset_index(drop=True), alone)


def test_the_grid_point_is_picked_on_some_seeds_and_scored_on_the_others():
    found = compare(LAKE, ["sarsa"], grid={"gamma": [0.9, 0.95, 0.99]}, steps=3_000, seeds=4)
    found.finals["return"] = [1, 1, 9, 9, 2, 2, 3, 5, 8, np.nan, 7, 7]
    (row,) = found.summary.to_dict("records")
    assert (row["grid_point"], row["return"], row["seeds"]) == ("gamma=0.95", 4, 2)


def test_settings_go_to_the_agents_that_have_them_so_planners_can_take_part():
    agents = {"Q": "q-learning", "exact": Contender("value-iteration", {"gamma": 1.0})}
    found = compare(
        CLIFF,
        agents,
        settings={"gamma": 0.9},
        grid={"learning_rate": [0.1, 0.5]},
        episodes=5,
        seeds=2,
    )
    assert [arm.experiment.settings["gamma"] for arm in found.sweep.arms] == [0.9, 0.9, 1.0]
    planner = found.runs.query("algo == 'exact' and seed == 0")
    assert planner["learning_rate"].isna().all()
    assert list(planner["step"]) == list(range(1, len(planner) + 1))
    assert planner[["return", "residual"]].iloc[-1].tolist() == [-13, 0]


def test_an_agent_given_twice_runs_on_other_seeds():
    finals = compare(LAKE, ["sarsa", "sarsa"], steps=100, seeds=2).finals
    assert finals[["algo", "seed"]].to_numpy().tolist() == [
        ["sarsa", 0], ["sarsa", 1], ["sarsa (2)", 2], ["sarsa (2)", 3]
    ]  # fmt: skip


def test_each_run_can_have_a_maze_of_its_own():
    found = compare(
        "Maze-v0", ["value-iteration"], env_args={"maze_seed": "{seed}"}, steps=1, seeds=2
    )
    optima = [exact.optimal_return(gym.make("Maze-v0", maze_seed=seed)) for seed in (0, 1)]
    assert list(found.finals["optimal_return"]) == optima


def test_a_failed_run_is_named_counted_and_tried_again(no_report, capsys):
    Path("broken").touch()
    trained = []

    def fragile(env, model):
        trained.append(model.seed)
        if model.seed == 1 and Path("broken").exists() and isinstance(model, SARSA):
            raise RuntimeError("out of luck")
        return {}

    def run():
        agents = ["q-learning", "sarsa"]
        return compare(LAKE, agents, steps=5_000, seeds=4, measure=fragile, jobs=1, out="out")

    found = run()
    assert "Failed: sarsa, seed 1: RuntimeError: out of luck" in capsys.readouterr().err
    assert list(pd.read_csv("out/failures.csv")["run"]) == ["sarsa, seed 1"]
    assert list(found.summary["failed"]) == [0, 1]
    assert found.finals["return"].isna().sum() == 1
    assert "leaving out 1 of 4 seeds" in found.differences["verdict"][0]
    Path("broken").unlink()
    assert run().failures.empty
    assert trained[8:] == [1]


@pytest.mark.parametrize("hook", ["measure", "track"])
@pytest.mark.parametrize("column", ["return", "seed", "gamma"])
def test_a_measure_cannot_replace_a_column(hook, column):
    options = {"grid": {"gamma": [0.9]}, hook: lambda *_: {column: 5}}
    (error,) = compare(LAKE, "sarsa", steps=10, seeds=1, **options).failures["error"]
    assert f"gives {column}, which is already a column" in error


def test_the_result_names_agents_that_overshoot_the_budget_or_never_update():
    agents = {"a2c": Contender("a2c", {"n_steps": 50}), "dqn": "dqn", "sarsa": "sarsa"}
    found = compare(LAKE, agents, steps=20, seeds=1, points=1, preset=False)
    assert found.page().sections[1].paragraphs[2:] == [
        "a2c trained for 50 steps a run instead of 20, since it finishes each rollout.",
        "dqn had no time to learn: its runs took 20 steps, and its first update comes after 100.",
    ]


def test_finished_models_are_freed_without_waiting_for_a_collection():
    models = []

    def count_living(env, model):
        models.append(weakref.ref(model.policy))
        return {"living": sum(each() is not None for each in models)}

    gc.disable()
    try:
        found = compare(LAKE, ["sarsa"], episodes=10, seeds=8, jobs=1, measure=count_living)
    finally:
        gc.enable()
    assert found.finals["living"].max() == 1


def test_the_files_hold_the_frames(no_report):
    grid = {"features": ["one-hot", {"kind": "bins", "bins": 4}]}
    found = compare(LAKE, {'a,"b" nan': "linear-q"}, grid=grid, steps=500, seeds=2, out="out")
    for name in ("runs", "episodes", "finals"):
        saved = pd.read_csv(f"out/{name}.csv")
        frame = getattr(found, name).astype(saved.dtypes)
        assert_frame_equal(saved, frame, rtol=1e-12)


@pytest.mark.parametrize(
    "change",
    [{"seeds": 3}, {"steps": 101}, {"settings": {"gamma": 0.5}}, {"algos": ["q-learning"]}],
)
def test_a_folder_with_a_different_sweep_is_refused(change, no_report):
    sweep = {"env": LAKE, "algos": ["sarsa"], "steps": 100, "seeds": 2, "out": "out"}
    compare(**sweep)
    with pytest.raises(ValueError, match="holds a different sweep"):
        compare(**sweep | change)


def test_a_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(ValueError, match="holds no sweep"):
        compare(LAKE, ["sarsa"], steps=100, out=tmp_path)
    assert (tmp_path / "runs.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"algos": []}, "at least one agent"),
        ({"algos": ["sarsah"]}, "Did you mean 'sarsa'"),
        ({"algos": {"a\nb": "sarsa"}}, "one line of text"),
        ({"settings": {"gama": 1}}, "Did you mean 'gamma'"),
        ({"grid": {"gamma": [0.9, 1.5]}}, r"gamma must be a number in \[0, 1\]"),
        ({"grid": {"gamma": 0.9}}, "takes a list"),
        ({"grid": {"gamma": [0.9, 0.9]}}, "a value twice"),
        ({"grid": {"gamma": [0.9]}, "settings": {"gamma": 1}}, "both set and in the grid"),
        ({"grid": dict.fromkeys(["gamma", "initial_q"], range(1000))}, "over the limit"),
        ({"seeds": 10**9}, "over the limit"),
        ({"seeds": 0}, "seeds must be"),
        ({"steps": 5, "episodes": 5}, "not both"),
        ({"jobs": 0}, "jobs must be"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(arguments, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        compare(**{"env": LAKE, "algos": ["sarsa"], "out": "out"} | arguments)
    assert not list(tmp_path.iterdir())
