import fnmatch
import json
import pickle
import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from gym_rlsuite import exact
from rlsuite_agents.loops.rollout import EPISODE
from rlsuite_train import presets
from rlsuite_train.algorithms import ALGORITHMS
from rlsuite_train.episodes import EpisodeRecorder, solved_after
from rlsuite_train.experiment import Experiment
from rlsuite_train.options import parse_value
from rlsuite_train.sampling import STEP_CAP
from rlsuite_train.scoring import score
from rlsuite_train.settings import merged


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e6", 1_000_000),
        ("5_000", 5000),
        ("1e-3", 0.001),
        ("-2.0", -2.0),
        ("True", True),
        ("false", False),
        ("none", None),
        ("[64, 64]", [64, 64]),
        ("64,64", [64, 64]),
        ("[4, step]", [4, "step"]),
        ("{kind: tiles, low: [-1, 0.5]}", {"kind": "tiles", "low": [-1, 0.5]}),
        ("'7'", "7"),
        ("epsilon-greedy", "epsilon-greedy"),
        ("4x4", "4x4"),
        ("tracks/my, own #2.txt", "tracks/my, own #2.txt"),
        ("1#2", "1#2"),
        ("print(1)", "print(1)"),
    ],
)
def test_typed_text_becomes_the_value_that_was_meant(text, value):
    assert parse_value(text) == value
    assert type(parse_value(text)) is type(value)


def test_a_dotted_key_changes_one_entry_and_a_plain_key_all():
    base = {"features": {"kind": "tiles", "tiles": 8}}
    assert merged(base, {"features.tiles": 4}) == {"features": {"kind": "tiles", "tiles": 4}}
    changed = merged(base, {"features": "fourier", "features.order": 3})
    assert changed == {"features": {"kind": "fourier", "order": 3}}
    assert base["features"]["tiles"] == 8


def test_later_patterns_go_over_earlier_ones(monkeypatch, tmp_path):
    monkeypatch.setattr(presets, "__file__", str(tmp_path / "__init__.py"))
    Path("sarsa.toml").write_text(
        """steps = 10
        steps_per_state = 7
        settings = { gamma = 0.5, learning_rate = 0.1 }
        [env."Cliff*"]
        steps = 20
        settings = { learning_rate = "none" }
        wrappers = { ShrinkingTimeLimit = { start = 9, end = 3 } }"""
    )
    assert presets.preset_for("sarsa", "Other-v0", 1234).steps == 8600
    experiment = Experiment.create("CliffWalking-classic-v0", "sarsa", settings={"initial_q": 1})
    assert experiment.steps == 20
    assert experiment.settings == {"gamma": 0.5, "learning_rate": None, "initial_q": 1}
    assert experiment.make_training_env().limit == 9
    assert exact.model_of(experiment.make_env()).time_limit == 1000
    bare = Experiment.create("CliffWalking-classic-v0", "sarsa", preset=False)
    assert (bare.steps, bare.settings, bare.wrappers) == (20, {}, {})


SAMPLE_IDS = [
    *("CliffWalking-classic-v0", "Racetrack-L-harsh-v0", "AccessControl-v0", "Blackjack-v1"),
    *("RandomWalk-v0", "ShortCorridor-v0", "Maze-v0", "Maze-continuous-v0", "Banana-v0"),
    *("CartPole-v1", "MountainCar-v0", "Acrobot-v1"),
]


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_preset_builds_a_model_that_plays_on_the_bare_env(algo):
    """On one env for the defaults, and on each that the preset has a table for."""
    patterns = tomllib.loads(Path(presets.__file__).with_name(f"{algo}.toml").read_text())
    ids = {
        each for pattern in patterns.get("env", ()) for each in fnmatch.filter(SAMPLE_IDS, pattern)
    }
    for env_id in ids | {"Maze-continuous-v0" if algo in ("sac", "tqc") else SAMPLE_IDS[0]}:
        env, experiment = gym.make(env_id), Experiment.create(env_id, algo)
        assert len(experiment.callbacks()) == len(experiment.training_callbacks)
        action, _ = experiment.make_model().predict(env.reset(seed=0)[0], deterministic=True)
        assert env.action_space.contains(action)


def test_an_experiment_needs_no_other_file():
    Path("mine.txt").write_text("S..F\n")
    experiment = Experiment.create("Racetrack-v0", "sarsa", env_args={"track": Path("mine.txt")})
    Path("mine.txt").unlink()
    copy = Experiment.from_json(json.loads(json.dumps(experiment.to_json())))
    assert copy == experiment == pickle.loads(pickle.dumps(experiment))
    assert copy.make_env().unwrapped.track.rows == ("S..F",)


def test_names_in_settings_become_classes_and_schedules():
    settings = {"policy_kwargs.activation_fn": "ELU", "learning_rate": "lin_0.01"}
    model = Experiment.create("CartPole-v1", "ppo", settings=settings).make_model()
    assert model.policy.activation_fn is torch.nn.ELU
    assert model.lr_schedule(0.25) == pytest.approx(0.0025)


def test_pictures_get_a_convolutional_policy():
    env_args = {"observation": "pixels", "image_size": 36}
    model = Experiment.create("Banana-v0", "a2c", env_args=env_args).make_model()
    assert type(model.policy.features_extractor).__name__ == "NatureCNN"


def test_a_sampled_score_is_that_of_the_same_episodes_played_singly():
    model = Experiment.create("MountainCar-v0", "linear-sarsa", seed=0).make_model().learn(100_000)
    returns = score(gym.make("MountainCar-v0"), model, episodes=4, seed=7).returns
    for index, expected in enumerate(returns):
        env = Monitor(gym.make("MountainCar-v0"))
        env.unwrapped.np_random = np.random.default_rng(7 + index)
        assert evaluate_policy(model, env, 1)[0] == expected
    assert len(set(returns)) > 1


def test_sampling_stops_where_an_env_has_no_time_limit():
    class Idle:
        def predict(self, observations, deterministic):
            return np.ones(len(observations), int), None

    env = gym.make("MountainCar-v0", max_episode_steps=-1)
    assert score(env, Idle(), episodes=1).mean_return == -STEP_CAP


def test_solved_after_counts_the_episodes_before_the_window():
    returns = [0.0] * 150 + [20.0] * 100
    assert solved_after(returns, 13) == 115  # 35 zeros and 65 twenties
    assert solved_after(returns, 21) is None
    assert solved_after(returns[-99:], 13) is None


@pytest.mark.parametrize("seed", range(5))
def test_the_recorder_holds_bin_means_whatever_the_chunks(seed):
    random = np.random.default_rng(seed)
    episodes = np.zeros(random.integers(500, 3000), EPISODE)
    episodes["return"] = (
        random.normal(size=len(episodes)) + np.linspace(0, 4, len(episodes))
    ).round(6)
    episodes["length"] = random.integers(1, 99, len(episodes))
    episodes["step"] = episodes["length"].cumsum()
    whole, chunked = EpisodeRecorder(2.5, most_rows=16), EpisodeRecorder(2.5, most_rows=16)
    whole.add(episodes)
    for chunk in np.split(episodes, np.sort(random.integers(len(episodes), size=60))):
        chunked.add(chunk)
    table = chunked.table()
    assert (table.tobytes(), chunked.mean_return()) == (
        whole.table().tobytes(),
        whole.mean_return(),
    )
    bins = np.split(episodes, table["episode"][:-1])
    assert 8 < len(bins) <= 16
    assert table["return"] == pytest.approx([each["return"].mean() for each in bins])
    assert table["step"].tolist() == [each["step"][-1] for each in bins]
    assert chunked.solved_after == solved_after(episodes["return"], 2.5) > 0


@pytest.mark.parametrize("algo", ["q-learning", "a2c"])
def test_the_recorder_sees_what_a_monitor_sees(algo):
    experiment, recorder = Experiment.create("FrozenLake-v1", algo, seed=0), EpisodeRecorder()
    monitor = Monitor(experiment.make_env())
    experiment.make_model(monitor).learn(300, recorder)
    assert recorder.table()["length"].tolist() == monitor.get_episode_lengths() != []


def test_a_large_lake_starts_optimistic_and_discounts_by_its_time_limit():
    def settings(n_states, limit):
        return presets.preset_for("sarsa", "FrozenLake-v1", n_states, limit).settings

    assert settings(64, 1000) == {}
    assert (settings(400, 100)["initial_q"], settings(400, 100)["learning_rate"]) == (1, "lin_0.1")
    assert [settings(400, each)["gamma"] for each in (100, 200, None)] == [0.95, 0.99, 0.999]


def test_a_given_exploration_fraction_replaces_the_presets_decay():
    assert Experiment.create("Banana-v0", "per-ddqn").settings["exploration_decay"] < 1
    given = Experiment.create("Banana-v0", "per-ddqn", settings={"exploration_fraction": 0.5})
    assert given.make_model().exploration_decay is None
