import copy
import io

import numpy as np
import pytest
import torch
from deep_models import MIXED
from gymnasium import spaces
from stable_baselines3 import DQN

from rlsuite_agents import PrioritizedReplayBuffer
from rlsuite_agents.deep import buffer as buffer_module
from rlsuite_agents.deep.buffer_file import load_buffer, save_buffer
from rlsuite_agents.deep.replay import Batch
from rlsuite_agents.deep.sum_tree import SumTree
from rlsuite_agents.files import archive

LINE, ACTIONS = spaces.Box(-1e6, 1e6, (1,)), spaces.Discrete(3)


def tree_of(priorities, capacity):
    tree = SumTree.create(capacity)
    for slot, priority in enumerate(priorities):
        tree.put(slot, priority)
    return tree


def found(tree, masses):
    slots = np.zeros(len(masses), np.int64)
    tree.find(np.array(masses, float), slots)
    return slots


def buffer_of(size, n_envs=1, **settings):
    return PrioritizedReplayBuffer(size, LINE, ACTIONS, "cpu", n_envs, seed=0, **settings)


def add(buffer, obs, next_obs, reward=0.0, terminated=False, truncated=False):
    infos = [{"TimeLimit.truncated": truncated}]
    buffer.add([[obs]], [[next_obs]], [1], [reward], [terminated or truncated], infos)


def filled(size, count, **settings):
    buffer = buffer_of(size, **settings)
    for step in range(count):
        add(buffer, step, step + 1)
    return buffer


def by_observation(buffer, count=400):
    """(n-step reward, discount, next observation) for each observation that can be drawn."""
    sample = buffer.sample(count)
    columns = sample.observations, sample.rewards, sample.discounts, sample.next_observations
    return {first: tuple(rest) for first, *rest in torch.hstack(columns).tolist()}


def test_a_huge_priority_leaves_no_rounding_error_behind():
    tree = tree_of([1, 1e16, 1], 8)
    for slot in range(3):
        tree.put(slot, 1.0)
    assert tree.total() == 3
    assert found(tree, [3.0, 3.1]).tolist() == [2, 2]


def test_masses_on_a_boundary_go_to_the_next_slot_at_any_capacity():
    assert np.bincount(found(tree_of([10, 5, 2], 3), range(17))).tolist() == [10, 5, 2]


@pytest.mark.parametrize("capacity", [1, 2, 7, 16, 33])
def test_the_sum_tree_matches_a_list_under_random_operations(capacity):
    random, tree, naive = np.random.default_rng(capacity), tree_of([1], capacity), [0] * capacity
    naive[0] = 1
    for _ in range(200):
        slot = int(random.integers(capacity))
        naive[slot] = int(random.integers(slot == 0, 5))
        tree.put(slot, float(naive[slot]))
        masses = random.integers(2 * sum(naive), size=6) / 2
        assert tree.total() == sum(naive)
        assert tree.smallest() == pytest.approx(min(filter(None, naive)))
        assert (
            found(tree, masses).tolist() == np.cumsum(naive).searchsorted(masses, "right").tolist()
        )


def test_weights_and_frequencies_ignore_empty_slots():
    buffer = filled(8, 4, alpha=1, beta=1)
    buffer.update_priorities([0, 1, 2, 3], [1, 2, 3, 4])
    sample = buffer.sample(1000)
    np.testing.assert_allclose(sample.weights[:, 0], 1 / (sample.indices + 1), rtol=1e-5)
    np.testing.assert_allclose(np.bincount(sample.indices), [100, 200, 300, 400], atol=1)
    assert buffer.sample(10, beta=0.5).weights.min() == pytest.approx(0.5)


def test_alpha_is_applied_once_and_new_items_get_the_largest_priority_seen():
    buffer = filled(8, 2, alpha=0.5)
    buffer.update_priorities(np.array([0, 1]), torch.tensor([[-9.0], [4.0]]))
    buffer.update_priorities([0], [0.0])
    add(buffer, 2, 3)
    np.testing.assert_allclose(buffer.priorities, [1e-3, 2, 3], rtol=1e-6)
    buffer.alpha = 1
    add(buffer, 3, 4)
    np.testing.assert_allclose(buffer.priorities, [1e-6, 4, 9, 9], rtol=1e-6)


def test_each_sub_environment_is_drawn_alike_and_keeps_its_own_priorities():
    buffer, envs = buffer_of(40, 4, alpha=1), np.arange(4.0)[:, None]
    for _ in range(15):
        buffer.add(envs, envs, [0] * 4, envs, [False] * 4, [{}] * 4)
    sample = buffer.sample(400)
    assert np.bincount(sample.observations[:, 0].int()).tolist() == [100] * 4
    buffer.update_priorities(sample.indices, sample.observations == 2)
    assert (buffer.sample(50).rewards == 2).all()
    assert (buffer.size(), buffer.pos, buffer.full) == (10, 5, True)


@pytest.mark.parametrize("earlier", range(5))
@pytest.mark.parametrize(("ending", "target"), [("truncated", 4), ("terminated", 2)])
def test_n_step_returns_stop_at_an_episodes_end_wherever_the_ring_wraps(ending, target, earlier):
    buffer = filled(4, earlier, n_steps=3, gamma=0.5)
    add(buffer, 10, 11, reward=1)
    add(buffer, 11, 8, reward=2, **{ending: True})
    add(buffer, 8, 21, reward=100)
    rewards, discount, last = by_observation(buffer)[10]
    assert rewards + discount * last == target
    assert by_observation(buffer)[8] == (100, 0.5, 21)


def test_n_step_returns_have_the_same_bits_with_the_compiler_off():
    buffer, batch = buffer_of(30, n_steps=4), Batch.create(30, 1, 3)
    for step in range(30):
        add(buffer, step, step + 1, reward=step / 7)
    batch.slots[:] = range(30)
    buffer.replay.gather(1.0, batch)  # called from Python, a kernel is plain Python
    assert batch.rewards.tolist() == buffer.sample(30).rewards[:, 0].tolist()


def test_a_time_limit_can_be_taken_for_an_ending_as_in_sb3():
    buffer = buffer_of(4, handle_timeout_termination=False)
    add(buffer, 0, 1, truncated=True)
    assert buffer.sample(1).dones.item() == 1


def naive_n_step(steps, n_steps, gamma):
    """`steps` are one sub-environment's (obs, next obs, reward, terminated, ended), in order."""
    expected = {}
    for start, (obs, *_) in enumerate(steps):
        total, discount, at = 0.0, 1.0, obs
        for here, there, reward, terminated, ended in steps[start : start + n_steps]:
            if here != at:
                break
            total, discount, at = total + discount * reward, discount * gamma, there
            discount *= not terminated
            if ended:
                break
        expected[obs] = (total, discount, at)
    return expected


@pytest.mark.parametrize("seed", range(8))
def test_the_buffer_matches_lists_under_random_episodes_resets_and_reloading(seed, monkeypatch):
    if seed % 2:  # as for images: few spare rows, so short episodes push old steps out early
        monkeypatch.setattr(buffer_module, "_SMALL_BYTES", 0)
    random = np.random.default_rng(seed)
    n_envs, size, n_steps = (int(random.integers(1, high)) for high in (4, 30, 5))
    buffer, log = buffer_of(size, n_envs, n_steps=n_steps, gamma=0.5), []
    names = iter(np.arange(10**4.0).astype(np.float32).reshape(-1, 1)[:, None].repeat(n_envs, 1))
    obs = next(names) * 4 + np.arange(n_envs)[:, None]
    for _ in range(60):
        after, fresh = (next(names) * 4 + np.arange(n_envs)[:, None] for _ in range(2))
        rewards, (ended, cut, reset) = random.integers(9, size=n_envs), random.random((3, n_envs))
        ended, cut = ended < 0.3, cut < 0.5
        infos = [{"TimeLimit.truncated": each} for each in ended & cut]
        buffer.add(obs, after, [0] * n_envs, rewards, ended, infos)
        log += zip(obs[:, 0], after[:, 0], rewards, ended & ~cut, ended, strict=True)
        obs = np.where((ended | (reset < 0.1))[:, None], fresh, after)
        if random.random() < 0.1:
            save_buffer(buffer, file := io.BytesIO())
            buffer = load_buffer(file)
            buffer.n_steps, buffer.gamma = n_steps, 0.5
        assert seed % 2 or buffer.n_transitions == min(len(log), size)
        expected, kept = {}, log[len(log) - buffer.n_transitions :]
        for env in range(n_envs):
            expected |= naive_n_step([each for each in kept if each[0] % 4 == env], n_steps, 0.5)
        assert by_observation(buffer) == expected


def test_each_observation_is_stored_once():
    assert filled(1000, 5000).pool.ledger["touched_rows"] == 1001


def test_dict_observations_come_back_as_they_went_in():
    space = copy.deepcopy(MIXED)
    before, after = space.sample(), space.sample()
    after["image"][:] = 255  # four of these bytes spell a NaN
    buffer = PrioritizedReplayBuffer(5, space, spaces.Discrete(2, start=-1), "cpu", n_steps=2)
    buffer.add(before, after, [-1], [0], [False], [{}])
    buffer.add(after, before, [0], [0], [False], [{}])
    sample = buffer.sample(2)
    assert sample.actions.tolist() == [[-1], [0]]
    for key in space:
        np.testing.assert_array_equal(sample.observations[key], [before[key], after[key]])
        np.testing.assert_array_equal(sample.next_observations[key], [before[key]] * 2)


def test_stock_dqn_can_train_on_it():
    model = DQN("MlpPolicy", "CartPole-v1", replay_buffer_class=PrioritizedReplayBuffer)
    assert model.learn(120)._n_updates == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: buffer_of(10**13), r"needs [\d,.]+ GB"),
        (lambda: buffer_of(4, alpha=2), r"alpha must be a number in \[0, 1\]"),
        (lambda: buffer_of(4).sample(1), "empty"),
        (lambda: add(buffer_of(4), np.nan, 1), "observation is NaN"),
        (lambda: add(buffer_of(4), 0, 1, np.inf), "reward is NaN"),
        (lambda: buffer_of(4).add([0], [0], [3], [0], [0], [{}]), "not in Discrete"),
        (lambda: filled(4, 2).update_priorities([0], [np.nan]), "priority is NaN"),
        (lambda: filled(4, 2).update_priorities([2], [1]), "index"),
        (lambda: filled(4, 2).update_priorities([0, 1], [1]), "one whole-number index"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("array", "field"),
    [("transitions", each) for each in ("row", "next_row", "following", "action")]
    + [("ledger", each) for each in ("added", "dropped", "touched_rows", "freed_rows")]
    + [("newest", ...), ("priorities", ...)],
)
@pytest.mark.parametrize("value", [-7, 10**9])
def test_a_file_with_an_index_out_of_range_is_refused(array, field, value, tmp_path):
    save_buffer(filled(8, 5), tmp_path / "buffer")
    saved = archive.read(tmp_path / "buffer.pkl", "buffer")
    saved[array][field] = np.nan if array == "priorities" else value
    archive.write(tmp_path / "buffer.pkl", "buffer", saved)
    with pytest.raises(ValueError, match="damaged"):
        load_buffer(tmp_path / "buffer")


def test_a_file_in_which_two_episodes_go_on_from_one_transition_is_refused():
    buffer = buffer_of(8, 2)
    buffer.add([0, 1], [2, 3], [0, 0], [0, 0], [False] * 2, [{}] * 2)
    buffer.newest[:] = 0
    save_buffer(buffer, file := io.BytesIO())
    with pytest.raises(ValueError, match="damaged"):
        load_buffer(file)
