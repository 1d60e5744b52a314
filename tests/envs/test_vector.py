import copy
import dataclasses
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from gym_rlsuite import ENV_IDS
from gym_rlsuite.env import FiniteEnv
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.vector import KernelVectorEnv

CASES = [
    *[(env_id, {}) for env_id in ENV_IDS if not env_id.startswith(("Racetrack-R", "Racetrack-O"))],
    ("Racetrack-v0", {"track": ["S.F", "S.#"], "crash": "harsh"}),
    ("CliffWalking-terminal-v0", {"map": ["S.G", ".C."], "slip": 0.3}),
    ("Bandit-v0", {"bandit_seed": None, "drift": 0.1}),
    ("Gridworld-blocking-v0", {"change_step": 20}),
    ("Banana-v0", {"observation": "pixels", "image_size": 16, "arena_size": 20}),
]


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, tuple) or np.asarray(theirs).dtype == object:
        assert (ours is None) == (theirs is None)
        for pair in zip(ours, theirs, strict=True) if theirs is not None else ():
            assert_same(*pair)
    else:
        assert np.asarray(ours).dtype == np.asarray(theirs).dtype
        assert np.array_equal(ours, theirs)


def native_and_sync(env_id, mode=AutoresetMode.NEXT_STEP, n=3, **kwargs):
    native = gym.make_vec(env_id, n, autoreset_mode=mode, **kwargs)
    assert type(native) is KernelVectorEnv
    return native, gym.make_vec(env_id, n, "sync", {"autoreset_mode": mode}, **kwargs)


def assert_same_run(native, sync, steps=40):
    """Compares only at the end, so that an array that is reused shows too."""
    sync.action_space.seed(0)
    results = [(native.reset(seed=5), sync.reset(seed=5))]
    for _ in range(steps):
        actions = sync.action_space.sample()
        results.append((native.step(actions), sync.step(actions)))
        _, _, terminated, truncated, _ = results[-1][1]
        ended = terminated | truncated
        if sync.autoreset_mode is AutoresetMode.DISABLED and ended.any():
            results.append([each.reset(options={"reset_mask": ended}) for each in (native, sync)])
    for ours, theirs in results:
        assert_same(ours, theirs)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("env_id", "kwargs"), CASES)
def test_equals_the_synchronous_env_step_for_step(env_id, kwargs, mode):
    native, sync = native_and_sync(env_id, mode, max_episode_steps=9, **kwargs)
    assert native.observation_space == sync.observation_space
    assert native.action_space == sync.action_space
    assert native.metadata == sync.metadata
    assert_same_run(native, sync)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_action_masks_are_in_the_infos(mode):
    transitions = [[[(0.5, 0, 0.0, False), (0.5, 1, 1.0, done)]] * 2 for done in (False, True)]
    mdp = FiniteMDP.from_transitions(transitions, action_mask=[[1, 0], [1, 1]])
    native = KernelVectorEnv(FiniteEnv, 3, autoreset_mode=mode, mdp=mdp)
    assert_same_run(native, SyncVectorEnv([lambda: FiniteEnv(mdp)] * 3, autoreset_mode=mode))


def test_actions_may_count_from_another_number_than_0():
    mdp = dataclasses.replace(gym.make("RiverSwim-v0").unwrapped.mdp, first_action=1)
    native = KernelVectorEnv(FiniteEnv, 3, mdp=mdp)
    assert_same_run(native, SyncVectorEnv([lambda: FiniteEnv(mdp)] * 3))


def test_an_info_that_the_vector_env_would_drop_is_refused():
    class Chatty(FiniteEnv):
        def info(self):
            return {"state": self.state.item(0)}

    with pytest.raises(ValueError, match="batch_info"):
        KernelVectorEnv(Chatty, 2, mdp=gym.make("RiverSwim-v0").unwrapped.mdp)


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [("Banana-v0", {}), ("Maze-v0", {}), ("Bandit-v0", {"bandit_seed": None, "drift": 0.1})],
)
def test_seed_lists_and_partial_resets_match(env_id, kwargs):
    native, sync = native_and_sync(env_id, **kwargs)
    some = np.array([True, False, True])
    for seed, mask in [([3, 1, 2], None), (None, None), ([7, 8, None], some), (11, some)]:
        options = {} if mask is None else {"reset_mask": mask}
        assert_same(*[each.reset(seed=seed, options=dict(options)) for each in (native, sync)])
        assert_same(native.step([0, 1, 2]), sync.step([0, 1, 2]))


@pytest.mark.parametrize(("limit", "first_truncation"), [({}, 300), ({"max_episode_steps": -1}, 0)])
def test_the_registered_time_limit_applies_unless_it_is_lifted(limit, first_truncation):
    envs = gym.make_vec("Banana-v0", 2, **limit)
    envs.reset(seed=0)
    assert np.argmax([False] + [envs.step([0, 2])[3][0] for _ in range(301)]) == first_truncation


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_a_copy_goes_on_with_streams_of_its_own(clone):
    envs = gym.make_vec("Racetrack-L-harsh-v0", 4)
    envs.reset(seed=0)
    envs.step([7] * 4)
    twin = clone(envs)
    assert_same(*[tuple(each.step([7] * 4) for _ in range(20)) for each in (envs, twin)])


def test_the_spec_survives_json():
    envs = gym.make_vec("Maze-v0", 2, maze_seed=3, autoreset_mode="SameStep")
    again = gym.make_vec(EnvSpec.from_json(envs.spec.to_json()))
    assert again.autoreset_mode is AutoresetMode.SAME_STEP
    assert_same(again.reset(seed=0), envs.reset(seed=0))


def test_gymnasiums_vector_wrappers_work():
    pair = native_and_sync("CliffWalking-terminal-v0")
    native, sync = map(gym.wrappers.vector.RecordEpisodeStatistics, pair)
    for envs in (native, sync):
        envs.reset(seed=0)
        for _ in range(6):
            envs.step(np.array([1, 0, 1]))
    assert list(native.return_queue) == list(sync.return_queue) == [-100] * 6


def test_wrappers_around_each_copy_take_the_synchronous_env():
    wrappers = [gym.wrappers.FlattenObservation]
    envs = gym.make_vec("CliffWalking-classic-v0", 2, "sync", wrappers=wrappers)
    assert envs.reset(seed=0)[0].shape == (2, 48)


@pytest.mark.parametrize(
    ("env_id", "actions"),
    [
        *[("Maze-v0", bad) for bad in ([0, 4], [-1, 0], [0], [0.0, 1.0], [[0], [1]], None, "01")],
        *[("Maze-continuous-v0", [[0, 0], [bad, 0]]) for bad in (1.5, -2, np.nan, "0")],
    ],
)
def test_bad_actions_are_refused(env_id, actions):
    envs = gym.make_vec(env_id, 2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="actions must be 2 members of"):
        envs.step(actions)


def test_actions_may_have_any_layout_in_memory():
    native, sync = native_and_sync("Maze-continuous-v0")
    actions = np.asfortranarray([[1.0, 0.0], [0.0, -0.5], [0.25, 0.75]])
    assert_same(native.reset(seed=0), sync.reset(seed=0))
    assert_same(native.step(actions), sync.step(actions))


def test_stepping_needs_a_reset_first_and_after_an_ending_without_autoreset():
    envs = gym.make_vec("CliffWalking-terminal-v0", 2, autoreset_mode="Disabled")
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    with pytest.raises(gym.error.ResetNeeded, match="every sub-env"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset(seed=0)
    envs.step([0, 1])
    with pytest.raises(gym.error.ResetNeeded, match="Sub-env 1"):
        envs.step([0, 0])


@pytest.mark.parametrize(
    ("make", "reset", "message"),
    [
        ({"num_envs": 0}, {}, "num_envs must be"),
        ({"max_episode_steps": 0}, {}, "max_episode_steps must be"),
        ({"autoreset_mode": "same_step"}, {}, "Did you mean 'SameStep'"),
        ({}, {"seed": [1, 2]}, "1 entries, not 2"),
        ({}, {"seed": -1}, "seed must be"),
        ({}, {"options": {"reset_mask": [1]}}, "reset_mask must be 1 booleans"),
    ],
)
def test_bad_arguments_are_named(make, reset, message):
    with pytest.raises(ValueError, match=message):
        gym.make_vec("Maze-v0", **make).reset(**reset)
