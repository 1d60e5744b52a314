import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence

from gym_rlsuite import ENV_IDS
from gym_rlsuite.dynamics import RESTART
from gym_rlsuite.twins import inspect_env

CASES = {env_id: (env_id, {}) for env_id in ENV_IDS}
CASES["Banana-pixels"] = "Banana-v0", {"observation": "pixels"}
CASES["Bandit-drifting"] = "Bandit-v0", {"bandit_seed": None, "drift": 0.1}
CASES["Gridworld-changing"] = "Gridworld-blocking-v0", {"change_step": 20}
DISCRETE_IDS = [env_id for env_id in ENV_IDS if "continuous" not in env_id]
NO_TABLE = ("Banana", "Maze-random", "Bandit", "Gridworld-blocking", "Gridworld-shortcut")
FINITE_IDS = [env_id for env_id in DISCRETE_IDS if not env_id.startswith(NO_TABLE)]
ENDLESS = ("Gridworld-jumps", "CarRental", "Forest", "RiverSwim", "AccessControl")


@pytest.fixture(params=CASES)
def env(request):
    env_id, kwargs = CASES[request.param]
    with gym.make(env_id, **kwargs) as env:
        env.action_space.seed(0)
        yield env


def play(env, actions):
    results = []
    for action in actions:
        results.append(env.step(action))
        if results[-1][2] or results[-1][3]:
            results.append(env.reset())
    return results


def random_actions(env, count):
    return [env.action_space.sample() for _ in range(count)]


def test_importing_loads_no_numba_pygame_or_torch():
    code = "import sys, gym_rlsuite; print(*{'numba', 'pygame', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_time_limits_are_as_documented():
    limits = dict.fromkeys([*ENDLESS, "Bandit", "RandomWalk", "Gambler"])
    limits |= dict.fromkeys(["Racetrack-L", "Cliff", "ShortCorridor"], 1_000)
    limits |= {"Racetrack": 10_000, "Gridworld": 10_000, "Maze": 1_500, "Banana": 300}
    for env_id in ENV_IDS:
        expected = next(limit for name, limit in limits.items() if env_id.startswith(name))
        assert gym.spec(env_id).max_episode_steps == expected


@pytest.mark.filterwarnings("error")
def test_gymnasiums_checker_finds_nothing(env):
    check_env(env.unwrapped, skip_render_check=True)


def test_the_spec_survives_json(env):
    again = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert data_equivalence(again.reset(seed=1), env.reset(seed=1), exact=True)


def test_it_is_its_own_twin_and_nothing_keeps_it_from_being_compiled(env):
    found = inspect_env(env)
    assert found.why_not_compiled is None
    assert found.sub_envs[0].twin.dynamics is env.unwrapped.dynamics


def test_observations_stay_in_their_space_and_never_change_once_given(env):
    given = [env.reset(seed=0)[0]]
    copies = copy.deepcopy(given)
    for action in random_actions(env, 200):
        observation = play(env, [action])[0][0]
        given.append(observation)
        copies.append(copy.deepcopy(observation))
    assert all(observation in env.observation_space for observation in given)
    assert np.array_equal(given, copies)
    is_blind = env.observation_space == gym.spaces.Discrete(1)
    assert is_blind or len({np.asarray(observation).tobytes() for observation in given}) > 1


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_with_the_episode_by_itself(env, clone):
    env.reset(seed=2)
    play(env, random_actions(env, 15))
    twin, actions = clone(env), random_actions(env, 100)
    assert np.array_equal(twin.unwrapped.observation(), env.unwrapped.observation())
    assert data_equivalence(play(env, actions), play(twin, actions), exact=True)


def test_stepping_before_a_reset_is_refused(env):
    with pytest.raises(gym.error.ResetNeeded):
        env.step(env.action_space.sample())


def test_rgb_array_draws_the_episode_and_does_not_disturb_it(env):
    actions = random_actions(env, 8)
    with gym.make(env.spec, render_mode="rgb_array") as drawn:
        assert data_equivalence(drawn.reset(seed=0), env.reset(seed=0), exact=True)
        frames = [drawn.render()]
        for action in actions:
            assert data_equivalence(play(drawn, [action]), play(env, [action]), exact=True)
            frames.append(drawn.render())
    assert {(frame.shape[2], frame.dtype.name) for frame in frames} == {(3, "uint8")}
    assert len({frame.tobytes() for frame in frames}) > 1


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_an_unknown_render_mode_is_refused(env_id):
    with pytest.warns(UserWarning, match="rgb"), pytest.raises(ValueError, match="'rgb_array'"):
        gym.make(env_id, render_mode="rgb")


@pytest.mark.parametrize("env_id", DISCRETE_IDS)
def test_any_kind_of_integer_is_an_action_and_nothing_else_is(env_id):
    env = gym.make(env_id)
    results = []
    for kind in (int, np.int32, np.uint8, np.array):
        env.reset(seed=0)
        results.append(env.step(kind(env.action_space.n - 1)))
    env.reset()
    assert all(data_equivalence(result, results[0], exact=True) for result in results)
    before = env.unwrapped.state.copy()
    for action in (-1, env.action_space.n, 2**70, 1.0, np.array([1, 2]), "1", None):
        with pytest.raises(ValueError, match=f"from 0 to {env.action_space.n - 1}"):
            env.step(action)
    assert np.array_equal(env.unwrapped.state, before)


@pytest.mark.parametrize("env_id", [each for each in FINITE_IDS if not each.startswith(ENDLESS)])
def test_an_ended_episode_is_refused_until_the_next_reset(env_id):
    env = gym.make(env_id).unwrapped
    mdp = env.mdp
    state, action = mdp.pair_of(np.flatnonzero(mdp.terminated & mdp.success)[0])
    env.reset(seed=0)
    info = {"is_success": False}
    while not info["is_success"]:
        env.state[0], env.needs_reset = state, False
        _, _, terminated, _, info = env.step(action)
    assert info["is_success"] is terminated is True
    with pytest.raises(gym.error.ResetNeeded):
        env.step(action)
    env.reset()
    assert env.step(action)[4]["is_success"] is False


def expected_outcomes(mdp, state, action):
    pair, expected = state * mdp.n_actions + action, {}
    for outcome in range(mdp.offsets[pair], mdp.offsets[pair + 1]):
        following = mdp.next_state[outcome]
        targets = np.flatnonzero(mdp.start) if following == RESTART else [following]
        for target in targets:
            key = mdp.observations[target].tobytes(), mdp.reward[outcome], mdp.terminated[outcome]
            share = mdp.start[target] if following == RESTART else 1.0
            expected[key] = expected.get(key, 0.0) + mdp.probability[outcome] * share
    return expected


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [*[(env_id, {}) for env_id in FINITE_IDS], ("CliffWalking-classic-v0", {"slip": 0.3})],
)
def test_step_samples_the_model(env_id, kwargs):
    env = gym.make(env_id, **kwargs).unwrapped
    mdp, samples = env.mdp, 600
    env.reset(seed=0)
    for outcome in np.random.default_rng(0).integers(len(mdp.reward), size=8):
        state, action = mdp.pair_of(outcome)
        expected = expected_outcomes(mdp, state, action)
        counts = dict.fromkeys(expected, 0)
        for _ in range(samples):
            env.state[0], env.needs_reset = state, False
            observation, reward, terminated, _, _ = env.step(action)
            counts[np.asarray(observation).tobytes(), reward, terminated] += 1
        assert sum(expected.values()) == pytest.approx(1)
        slack = 1e-9 if len(expected) < 20 else 3 / samples  # rare counts are far from normal
        for key, share in expected.items():
            error = np.sqrt(abs(share * (1 - share)) / samples)
            assert counts[key] / samples == pytest.approx(share, abs=4.5 * error + slack)


def test_every_registered_id_of_ours_is_among_the_cases():
    ours = {name for name, spec in gym.registry.items() if "gym_rlsuite." in str(spec.entry_point)}
    assert ours == set(ENV_IDS)


def test_a_changing_map_reports_success_if_only_its_second_map_has_a_goal():
    env = gym.make("Gridworld-blocking-v0", map=["S.."], second_map=["SG."], change_step=0)
    env.reset(seed=0)
    assert env.step(1)[4]["is_success"]
