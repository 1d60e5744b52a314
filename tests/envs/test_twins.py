from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import frozen_lake

from gym_rlsuite import exact
from gym_rlsuite.env import KernelEnv
from gym_rlsuite.jit import compiled_allocating, kernel_methods
from gym_rlsuite.racetrack.env import RacetrackEnv
from gym_rlsuite.streams import Stream
from gym_rlsuite.twins import Twin, inspect_env, register_twin, twin_of
from gym_rlsuite.twins.inspection import are_equal
from rlsuite_agents import LinearSARSA


@compiled_allocating
def step_and_observe(dynamics, state, action, stream, out):
    reward, terminated, _ = dynamics.step(state, action, stream)
    seen = dynamics.observe(state, out)
    if terminated:
        dynamics.reset(state, stream)
    return seen, reward, terminated


def pump(state, rng):
    """Push the way the car rolls, so that it meets both the left wall and the flag."""
    return 2 * int(state[1] > 0) if rng.random() < 0.9 else 1


def swing(state, rng):
    return 2 * int(state[3] > 0) if rng.random() < 0.9 else 1


def balance(state, rng):
    """Keep the pole up for long, so that a last-bit difference has time to grow."""
    return int(state[2] + state[3] + rng.normal(0, 0.3) > 0)


@pytest.mark.parametrize(
    ("env_id", "kwargs", "changes", "policy"),
    [
        ("CartPole-v1", {}, {}, balance),
        ("CartPole-v1", {}, {"gravity": 15.0, "length": 0.8, "force_mag": 7}, balance),
        ("MountainCar-v0", {}, {}, pump),
        ("MountainCar-v0", {"goal_velocity": 0.02}, {"gravity": 0.002}, pump),
        ("Acrobot-v1", {}, {"LINK_MASS_2": 0.9, "LINK_COM_POS_1": 0.45, "MAX_VEL_2": 7}, swing),
        ("FrozenLake-v1", {}, {}, None),
        ("FrozenLake-v1", {"map_name": "8x8", "is_slippery": False}, {}, None),
        ("CliffWalking-v1", {"is_slippery": True}, {}, None),
        ("Taxi-v4", {"is_rainy": True}, {}, None),
    ],
)
def test_a_compiled_twin_follows_gymnasium_to_the_bit(env_id, kwargs, changes, policy):
    env = gym.make(env_id, **kwargs).unwrapped
    vars(env).update(changes)
    env.reset(seed=3)
    twin, generator, rng = twin_of(env), np.random.default_rng(3), np.random.default_rng(4)
    state, stream, out = twin.read(), Stream.of(generator), np.zeros(6, np.float32)
    twin.dynamics.reset(state, stream)
    compared = slice(None if policy else 1)
    endings = 0
    for _ in range(3000):
        action = policy(state, rng) if policy else int(rng.integers(env.action_space.n))
        observation, reward, terminated, _, info = env.step(action)
        seen, *ours = step_and_observe(
            twin.dynamics, state, action, stream, out[: np.size(observation)]
        )
        assert np.array_equal(seen, observation)
        assert ours == [reward, terminated]
        if terminated:
            _, info = env.reset()
        assert state[compared].tolist() == twin.read()[compared].tolist()
        assert np.array_equal(twin.dynamics.action_mask(state), info.get("action_mask"))
        endings += terminated
    assert generator.random() == env.np_random.random()
    assert endings or not policy


@pytest.mark.parametrize("env_id", ["CartPole-v1", "MountainCar-v0", "Taxi-v4", "Banana-v0"])
def test_a_state_that_is_written_is_the_one_the_env_goes_on_from(env_id):
    source, target = gym.make(env_id).unwrapped, gym.make(env_id).unwrapped
    source.reset(seed=0)
    target.reset(seed=1)
    twin_of(target).write(twin_of(source).read(), 0, 0.0)
    assert np.array_equal(target.step(1)[0], source.step(1)[0])


@pytest.mark.parametrize(
    ("env_id", "changes", "reason"),
    [
        ("CartPole-v1", {"kinematics_integrator": "semi-implicit"}, "kinematics_integrator"),
        ("CartPole-v1", {"_sutton_barto_reward": True}, "sutton_barto_reward"),
        ("Taxi-v4", {"fickle_passenger": True}, "fickle_passenger"),
        ("Acrobot-v1", {"torque_noise_max": 0.1}, "torque_noise_max"),
        ("Maze-v0", {"step": print}, r"step\(\) has been replaced"),
    ],
)
def test_an_env_that_the_kernels_would_get_wrong_has_no_twin(env_id, changes, reason):
    env = gym.make(env_id).unwrapped
    vars(env).update(changes)
    with pytest.raises(ValueError, match=reason):
        twin_of(env)


def test_a_subclass_with_its_own_step_has_no_twin():
    class Doubled(KernelEnv):
        def step(self, action):
            super().step(action)
            return super().step(action)

    env = gym.make("Banana-v0").unwrapped
    with pytest.raises(ValueError, match=r"Doubled.step\(\) has been replaced"):
        twin_of(Doubled(env.dynamics, env.state, env.observation_space, env.action_space))


class Drift(gym.Env):
    """A user's own env, with a twin of their own."""

    observation_space = gym.spaces.Box(-9, 9, (1,))
    action_space = gym.spaces.Discrete(2)
    wind = 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.random()
        return np.float32([self.x]), {}

    def step(self, action):
        self.x += action - self.np_random.random() + self.wind
        return np.float32([self.x]), -1.0, self.x > 3, False, {}


@kernel_methods
class DriftDynamics(NamedTuple):
    def reset(self, state, stream):
        state[0] = stream.uniform()

    def step(self, state, action, stream):
        state[0] += action - stream.uniform()
        return -1.0, state[0] > 3, False

    def observe(self, state, out):
        out[0] = state[0]
        return out

    def action_mask(self, state):
        return None


class DriftTwin(Twin):
    def read(self):
        return np.array([self.env.x])

    def write(self, state, episode_steps, episode_return):
        self.env.x = state[0]


register_twin(Drift, lambda env: DriftTwin(env, DriftDynamics()))


def test_a_registered_twin_fuses_to_the_bits_of_its_env():
    fused, stepped = (
        LinearSARSA("LinearPolicy", gym.wrappers.TimeLimit(Drift(), 9), seed=0, fused=each)
        for each in (True, False)
    )
    assert np.array_equal(fused.learn(500).weights, stepped.learn(500).weights)
    assert fused.weights.any()


def test_a_twin_that_differs_in_its_replay_is_not_used_and_the_env_is_untouched(monkeypatch):
    env = Drift()
    env.reset(seed=0)
    env.wind, before = 1e-3, (env.x, env.np_random.bit_generator.state)
    assert "fails its replay: its observation is" in inspect_env(env).unknown
    assert (env.x, env.np_random.bit_generator.state) == before

    assert exact.has_model("FrozenLake-v1")
    monkeypatch.setattr(frozen_lake, "categorical_sample", lambda *_: 0)
    assert "fails its replay" in inspect_env(gym.make("FrozenLake-v1")).unknown
    assert exact.optimal_return("FrozenLake-v1") == 1  # of the lake as patched, which never slips


def test_a_registered_twin_is_not_used_once_its_envs_class_is_patched(monkeypatch):
    monkeypatch.setattr(Drift, "step", lambda self, action, step=Drift.step: step(self, action))
    assert inspect_env(Drift()).unknown == "Drift.step() has been replaced"


def test_dynamics_whose_tuples_differ_in_length_are_not_equal():
    assert not are_equal((1.0, (2, 3)), (1.0, (2, 3, 4)))


def test_a_table_is_read_by_key_and_its_outcomes_may_be_lists():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    table = env.unwrapped.P
    for state in table:
        table[state] = {a: [list(each) for each in table[state][a]] for a in (3, 1, 0, 2)}
    best = exact.solve(gym.make("FrozenLake-v1", is_slippery=False)).policy
    assert exact.policy_return(env, best) == 1
    table[14][2][0][2] = 5
    assert exact.policy_return(env, best) == 5


def test_exact_refuses_masks_that_the_model_lacks_but_not_other_info():
    class Chatty(RacetrackEnv):
        def info(self):
            return {"state": self.state[0]}

    class NoCoasting(RacetrackEnv):
        def info(self):
            return {"action_mask": np.arange(9) != 4} if self.state[0] == 70 else {}

    assert exact.optimal_return(Chatty()) == exact.optimal_return(RacetrackEnv())
    with pytest.raises(ValueError, match="other masks"):
        exact.optimal_return(NoCoasting())
