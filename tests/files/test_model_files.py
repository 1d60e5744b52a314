import contextlib
import copy
import errno
import io
import json
import os
import pickle
import resource
import signal
import time
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from command_line import rlsuite
from every_agent import make, outcome, small_track
from gymnasium import spaces
from own_envs import Line
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule

import rlsuite_agents
from rlsuite_agents import SARSA, QLearning, TabularAgent
from rlsuite_agents.files import archive


@pytest.fixture
def saved(tmp_path):
    make("QLearning").learn(105).save(tmp_path / "model")
    return tmp_path / "model.zip"


def rewrite(path, edit_document=None, **members):
    with zipfile.ZipFile(path) as file:
        contents = {name: file.read(name) for name in file.namelist()}
    if edit_document:
        document = json.loads(contents["rlsuite.json"])
        contents["rlsuite.json"] = json.dumps(edit_document(document) or document)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in (contents | members).items():
            file.writestr(name, data)


def test_values_come_back_as_they_went_in():
    sparse = np.full((300, 300), 7.5)
    sparse[3, 4], sparse[299, 299] = -0.0, np.nan
    values = {
        "plain": [None, True, 2**100, -np.inf, "é", (1, [2])],
        3: {"type": "class", "value": "not a tag"},
        "spaces": spaces.Dict(
            b=spaces.Box(-np.inf, 1, (2, 3)),
            a=spaces.Tuple(
                [spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 5], start=[1, 0])]
            ),
        ),
        "class": torch.nn.Tanh,
    }
    file = io.BytesIO()
    archive.write(file, "model", values | {"sparse": sparse, "rate": LinearSchedule(1, 0.1, 0.5)})
    back = archive.read(file, "model")
    assert back.pop("sparse").tobytes() == sparse.tobytes()
    assert back.pop("rate")(0.75) == 0.55
    assert back == values
    assert file.tell() < 10_000


@pytest.mark.filterwarnings("ignore:.*fork")
def test_100_kills_during_saves_lose_no_file(saved):
    model, rng = QLearning.load(saved), np.random.default_rng(0)
    for _ in range(100):
        ready, tell = os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.write(tell, b"!")
                for _ in range(1000):
                    model.save(saved)
            finally:
                os._exit(1)
        os.read(ready, 1)
        time.sleep(rng.uniform(0.002, 0.02))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(ready), os.close(tell)
        assert np.array_equal(QLearning.load(saved).q_table, model.q_table)
    assert list(saved.parent.glob(".*.tmp")), "no kill fell inside a save"


def test_a_full_disk_leaves_the_old_file_and_no_litter(saved):
    before, model = saved.read_bytes(), make("QLearning", seed=1).learn(500)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            model.save(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_inside_runs_nothing(saved):
    mark, array = saved.with_name("mark"), io.BytesIO()
    np.save(array, np.array([LeavesAMark(mark)], object))
    rewrite(saved, data=pickle.dumps(LeavesAMark(mark)))
    QLearning.load(saved)
    rewrite(saved, **{"0.npy": array.getvalue()})
    with pytest.raises(ValueError, match="allow_pickle"):
        QLearning.load(saved)
    assert not mark.exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document.update(format=99), "format version 99.*upgrade"),
        (lambda document: document.update(kind="buffer"), "is a buffer file"),
        (
            lambda document: document.update(contents={"type": "class", "value": "os.system"}),
            "not allowed",
        ),
        (lambda document: document.update(padding=" " * 2**24), "too large"),
        (
            lambda document: document.update(contents={"type": "dict", "value": []}),
            "has no algorithm",
        ),
    ],
)
def test_an_unfit_file_is_refused_with_the_cause(saved, edit, message):
    rewrite(saved, edit)
    with pytest.raises(ValueError, match=message):
        QLearning.load(saved)


def test_a_small_file_cannot_ask_for_a_huge_array(saved):
    array = {"type": "array", "value": 0}
    huge = {"type": "sparse array", "value": [[10**6, 10**6], array, array, array]}
    rewrite(saved, lambda document: document.update(contents=huge))
    with pytest.raises(ValueError, match="too large"):
        QLearning.load(saved)


def test_the_wrong_file_class_env_or_keyword_is_named(saved, tmp_path):
    DQN("MlpPolicy", "CartPole-v1", buffer_size=1).save(tmp_path / "stock")
    (tmp_path / "cut.zip").write_bytes(saved.read_bytes()[:-100])
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    for load, message in [
        (lambda: QLearning.load(tmp_path / "stock"), "stock Stable-Baselines3"),
        (lambda: QLearning.load(tmp_path / "cut"), "truncated"),
        (lambda: QLearning.load(tmp_path / "empty"), "not a gym-rlsuite model"),
        (lambda: SARSA.load(saved), r"use QLearning.load\(\)"),
        (lambda: QLearning.load(saved, gym.make("Taxi-v4")), "observation_space is Discrete"),
        (lambda: QLearning.load(saved, lerning_rate=0.1), "Did you mean 'learning_rate'"),
        (lambda: QLearning.load(saved, gamma=2), "gamma must be"),
        (lambda: QLearning.load(saved).learn(1), "no env"),
    ]:
        with pytest.raises(ValueError, match=message):
            load()
    with pytest.raises(FileNotFoundError, match="nowhere"):
        QLearning.load(tmp_path / "nowhere")


def leaves(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from leaves(child)


def test_damaged_bytes_give_the_same_model_or_a_value_error(saved):
    whole, expected, rng = (
        saved.read_bytes(),
        outcome(QLearning.load(saved)),
        np.random.default_rng(0),
    )
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[rng.integers(-2500, 5000)] ^= 1 << rng.integers(8)
        with contextlib.suppress(ValueError):
            assert outcome(QLearning.load(io.BytesIO(damaged))) == expected


def test_a_damaged_document_gives_a_usable_model_or_a_value_error(saved):
    whole, rng, refused = saved.read_bytes(), np.random.default_rng(0), 0

    def damage(document):
        places = list(leaves(document))
        node, key = places[rng.integers(len(places))]
        node[key] = [None, -1, 10**12, "text", [], {}][rng.integers(6)]

    for _ in range(300):
        saved.write_bytes(whole)
        rewrite(saved, damage)
        try:
            model = rlsuite_agents.load(saved, small_track())
        except ValueError:
            refused += 1
        else:
            assert 0 <= model.predict([0, 0, 2, 2], deterministic=True)[0] < 9
    assert 100 < refused < 300


@pytest.mark.parametrize("name", ["QLearning", "PERDoubleDQN"])
def test_a_schedule_written_in_python_resumes_without_being_passed_again(name, tmp_path):
    checkpoints = CheckpointCallback(60, tmp_path, save_replay_buffer=True)
    unbroken = make(name, learning_rate=lambda remaining: remaining**2 / 99).learn(100, checkpoints)
    resumed = type(unbroken).load(tmp_path / "rl_model_60_steps", small_track())
    if name == "PERDoubleDQN":
        resumed.load_replay_buffer(tmp_path / "rl_model_replay_buffer_60_steps")
    assert resumed.learning_rate(0.5) == pytest.approx(0.25 / 99)
    assert outcome(resumed.learn(40, reset_num_timesteps=False)) == outcome(unbroken)


@pytest.mark.parametrize(
    ("env", "options", "goes_on"),
    [
        (small_track, {}, True),
        (lambda: make_vec_env(small_track), {}, True),
        (small_track, {"force_reset": True}, False),
        (lambda: small_track(crash="mild"), {}, False),
        (lambda: make_vec_env(small_track, 2), {}, False),
        (lambda: gym.wrappers.ClipReward(small_track(), -1, 0), {}, False),
    ],
)
def test_the_episode_in_progress_goes_on_only_in_a_matching_env(saved, env, options, goes_on):
    steps_before = make("QLearning").learn(105).env.envs[0].unwrapped.episode_steps
    assert 0 < steps_before < 11
    first, second = (QLearning.load(saved, env(), **options) for _ in range(2))
    assert first.env.envs[0].unwrapped.episode_steps == steps_before * goes_on
    for each in (first, second):
        each.learn(100, reset_num_timesteps=False)
    assert outcome(first) == outcome(second)


def test_the_episode_also_goes_on_when_the_env_comes_later(saved):
    late, at_once = QLearning.load(saved), QLearning.load(saved, small_track())
    late.set_env(small_track(), force_reset=False)
    assert (
        outcome(late.learn(50, reset_num_timesteps=False))[0]
        == outcome(at_once.learn(50, reset_num_timesteps=False))[0]
    )


def test_someone_elses_subclass_opens_without_their_code(tmp_path):
    class Theirs(TabularAgent):
        def __init__(self, *args, bonus=1, **kwargs):
            self.bonus = bonus
            super().__init__(*args, **kwargs)

        def update(self, step):
            self.q_table[step.state, step.action] += self.bonus

    Theirs("TabularPolicy", small_track(), bonus=2).learn(10).save(tmp_path / "theirs")
    assert rlsuite_agents.load(tmp_path / "theirs").q_table.sum() == 20
    assert Theirs.load(tmp_path / "theirs").bonus == 2


class TwoTables(TabularAgent):
    def __init__(self, policy, env, **settings):
        super().__init__(policy, env, **settings)
        self.tables = [self.q_table, np.zeros((env.observation_space.n, env.action_space.n))]
        self.board = self.q_table.reshape(4, 4, 4)

    def update(self, step):
        self.tables[self.num_timesteps % 2][step.state, step.action] += 1


@pytest.mark.parametrize("through", ["file", "deepcopy", "pickle"])
def test_a_subclass_that_builds_on_its_table_comes_back_with_its_names_for_it(through, tmp_path):
    model = TwoTables("TabularPolicy", gym.make("FrozenLake-v1"), seed=0).learn(10)
    model.save(tmp_path / "model")
    again = {
        "file": lambda: TwoTables.load(tmp_path / "model", gym.make("FrozenLake-v1")),
        "deepcopy": lambda: copy.deepcopy(model),
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
    }[through]().learn(20, reset_num_timesteps=False)
    assert [again.q_table.sum(), again.board.sum(), again.tables[1].sum()] == [15, 15, 15]
    assert model.q_table.sum() == 5


def test_a_subclass_with_its_own_predict_is_not_passed_off_as_its_base(tmp_path):
    class Contrary(QLearning):
        def predict(self, observation, *args, **kwargs):
            return 3 - super().predict(observation, *args, **kwargs)[0], None

    Contrary("TabularPolicy", "FrozenLake-v1").save(path := tmp_path / "model.zip")
    with pytest.warns(match="Contrary has a hook or a predict of its own"):
        rlsuite_agents.load(path)
    assert "a predict of its own" in " ".join(rlsuite(f"evaluate {path}", exit_code=1).split())


def test_parameters_are_not_set_from_a_table_whose_rows_are_other_observations(tmp_path):
    def model(first):
        space = spaces.Box(0, 9, (1,))
        env = Line(observe=lambda x: np.float32([first + x]), observation_space=space)
        return QLearning("TabularPolicy", env)

    model(0).save(tmp_path / "model")
    model(0).set_parameters(tmp_path / "model")
    with pytest.raises(ValueError, match="rows for other observations"):
        model(1).set_parameters(tmp_path / "model")


def test_a_dict_whose_keys_have_another_order_is_refused(tmp_path):
    def env(*keys):
        space = spaces.Dict([(key, spaces.Discrete(5)) for key in keys])
        return Line(observe=lambda x: {"x": x, "goal": 4}, observation_space=space)

    QLearning("TabularPolicy", env("x", "goal")).save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"in the order \['x', 'goal'\]"):
        QLearning.load(tmp_path / "model", env("goal", "x"))
