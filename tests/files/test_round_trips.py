"""Whatever `save` accepts, `load` gives back whole."""

import enum
import io
import itertools
import math
import stat
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple

import numpy as np
import pytest
from every_agent import AGENTS, class_of, make, outcome, small_track
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule
from stored_values import described, one_of_each

import rlsuite_agents
from rlsuite_agents import SARSA, QLearning
from rlsuite_agents.files import archive

SETTINGS = {
    "gamma": [0.5, np.float32(0.9), 1],
    "learning_rate": [0.01, LinearSchedule(0.01, 0.001, 0.5)],
    "exploration_final_eps": [0.0, 0.3],
    "exploration_decay": [None, 0.9],
    "initial_q": [-1, 2.5],
    "planning_steps": [1, np.int64(2)],
    "first_visit": [True, False],
    "replacing_traces": [True, False],
    "stats_window_size": [1, 300],
    "train_freq": [2, (1, "episode")],
    "per_alpha": [0.0, 1.0],
    "tolerance": [1e-3, 1e-9],
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def saved(model, **options):
    model.save(file := io.BytesIO(), **options)
    return file


def key_maker(rng):
    """A function that gives random hashable values, mostly of one type, as real data is."""
    makers = [
        lambda: int(rng.integers(-300, 300)),
        lambda: int(rng.integers(2**62)) * 4 ** int(rng.integers(2)),
        lambda: float(rng.normal()),
        lambda: bool(rng.integers(2)),
        lambda: np.int16(rng.integers(999)),
        lambda: np.float32(rng.random()),
        lambda: chr(rng.integers(1, 0x3000)) * 2,
        lambda: rng.bytes(2),
    ]
    first, second = pick(rng, makers), pick(rng, makers)
    mixed = lambda: pick(rng, [first, second])()  # noqa: E731
    return pick(rng, [first, mixed, lambda: (first(), second()), lambda: frozenset([first()])])


def random_value(rng, depth=0):
    size, key = int(pick(rng, [0, 1, 3] if depth else [2, 400])), key_maker(rng)
    dtype, shape = pick(rng, ["?", "u1", "f2", ">i4", "f8"]), pick(rng, [(), (2,), (3, 1)])
    makers = [key_maker(rng), lambda: np.asarray(rng.integers(3, size=shape)).astype(dtype)]
    item = pick(rng, makers + [lambda: random_value(rng, depth + 1)] * (depth < 2))
    match rng.integers(4):
        case 0:
            return pick(rng, [set, frozenset])(key() for _ in range(size))
        case 1:
            kinds = [list, tuple, deque, lambda items: deque(items, 500)]
            return pick(rng, kinds)(item() for _ in range(size))
        case 2:
            kinds = [dict, OrderedDict, Counter, lambda pairs: defaultdict(set, pairs)]
            return pick(rng, kinds)({key(): item() for _ in range(size)})
    return (rng.random((size, 50)) < pick(rng, [0.01, 0.5, 0.99])).astype(dtype).T


@pytest.mark.parametrize("name", AGENTS)
def test_models_with_random_settings_and_attributes_come_back_equal(name):
    rng = np.random.default_rng(list(name.encode()))
    for _ in range(3):
        known = sorted(make(name).settings.keys() & SETTINGS.keys())
        settings = {key: pick(rng, SETTINGS[key]) for key in known if rng.integers(2)}
        model = make(name, seed=int(rng.integers(99)), **settings).learn(int(rng.integers(1, 60)))
        attributes = {f"extra_{number}": random_value(rng) for number in range(6)}
        vars(model).update(attributes)
        loaded = class_of(name).load(saved(model), small_track())
        assert outcome(loaded) == outcome(model)
        for key in [*attributes, *settings]:
            assert described(getattr(loaded, key)) == described(getattr(model, key)), key


def test_every_storable_type_comes_back_as_it_was():
    model = make("QLearning")
    model.mine = one_of_each()
    assert described(rlsuite_agents.load(saved(model)).mine) == described(one_of_each())


def test_the_entries_that_a_loaded_defaultdict_makes_are_separate():
    model = make("QLearning")
    model.counts = defaultdict(lambda: np.zeros(2))
    counts = QLearning.load(saved(model)).counts
    counts["a"][0] += 1
    assert counts["b"].tolist() == [0, 0]


@pytest.mark.parametrize(
    "factory", [lambda: -np.inf, lambda: math.inf, lambda: np.array([0, 1], dtype=np.int32)]
)
def test_a_defaultdict_keeps_a_constant_default(factory):
    model = make("QLearning")
    model.best = defaultdict(factory)
    assert described(QLearning.load(saved(model)).best["new"]) == described(factory())


def test_an_attribute_with_a_default_in_its_class_is_restored():
    class Counting(QLearning):
        falls = 0

    model = Counting("TabularPolicy", small_track())
    model.falls += 3
    assert Counting.load(saved(model)).falls == 3


def itself():
    (items := []).append(items)
    return items


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"deep": [object()]}, "a object"),
        (namedtuple("Move", "x")(1), "a Move"),
        (enum.IntEnum("Colour", "RED").RED, "a Colour"),
        (np.ma.masked_array([1], [True]), "a MaskedArray"),
        (np.array([None]), "an array of objects"),
        (defaultdict(itertools.count().__next__), "__next__"),
        (defaultdict(lambda: np.random.rand(2)), "lambda"),
        (np.zeros(1, [(f"field_{i}", "f4") for i in range(900)]), "so many fields"),
        (np.dtype(("f4", (2,))), "DType"),
        (itself(), "contains itself"),
    ],
)
def test_what_cannot_be_stored_is_an_error_at_save_and_the_old_file_stays(value, message, tmp_path):
    model, path = make("QLearning"), tmp_path / "model.zip"
    model.save(path)
    before, model.mine = path.read_bytes(), value
    with pytest.raises(ValueError, match=rf"mine holds .*{message}.*exclude=\['mine'\]"):
        model.save(path)
    assert path.read_bytes() == before
    assert not hasattr(QLearning.load(saved(model, exclude=["mine"])), "mine")


def test_a_model_too_large_to_load_is_an_error_at_save(monkeypatch):
    model = make("QLearning")
    model.mine = np.zeros(10**6)  # a few bytes in the file, and 8 MB once loaded
    monkeypatch.setattr(archive, "LARGEST_MODEL", 10**6)
    with pytest.raises(ValueError, match="could not be loaded"):
        saved(model)


def test_a_large_document_loads():
    model = make("QLearning")
    model.notes = "x" * 2**25
    assert QLearning.load(saved(model)).notes == model.notes


def test_a_large_dict_takes_the_room_of_its_numbers():
    model = make("QLearning")
    model.counts = {divmod(number, 1000): 1 for number in range(100_000)}
    assert (file := saved(model)).tell() < 100_000 * 4
    assert QLearning.load(file).counts == model.counts


def test_traces_take_the_room_of_the_active_ones():
    def size(decay):
        env = make_vec_env("Racetrack-L-mild-v0", 4)
        return saved(SARSA("TabularPolicy", env, 0.01, trace_decay=decay, seed=0).learn(400)).tell()

    assert size(0.9) < 2 * size(0)


def test_saving_again_keeps_the_permissions(tmp_path):
    model, path = make("QLearning"), tmp_path / "model.zip"
    model.save(path)
    path.chmod(0o640)
    model.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
