import gymnasium as gym
import numpy as np
import pytest

from gym_rlsuite.env import KernelEnv
from gym_rlsuite.jit import compiled_allocating
from gym_rlsuite.streams import Stream
from gym_rlsuite.twins import twin_of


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
        ("FrozenLake-v1", {}, {}, None),
        ("FrozenLake-v1", {"map_name": "8x8", "is_slippery": False}, {}, None),
        ("CliffWalking-v1", {}, {}, None),
        ("CliffWalking-v1", {"is_slippery": True}, {}, None),
        ("Taxi-v4", {}, {}, None),
        ("Taxi-v4", {"is_rainy": True}, {}, None),
    ],
)
def test_a_compiled_twin_follows_gymnasium_to_the_bit(env_id, kwargs, changes, policy):
    env = gym.make(env_id, **kwargs).unwrapped
    vars(env).update(changes)
    env.reset(seed=3)
    twin, generator, rng = twin_of(env), np.random.default_rng(3), np.random.default_rng(4)
    state, stream, out = twin.read(), Stream.of(generator), np.zeros(4, np.float32)
    twin.dynamics.reset(state, stream)
    compared = slice(None if policy else 1)
    endings = 0
    for _ in range(3000):
        action = policy(state, rng) if policy else int(rng.integers(env.action_space.n))
        observation, reward, terminated, _, info = env.step(action)
        seen, *ours = step_and_observe(twin.dynamics, state, action, stream, out[: len(state)])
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
        ("Acrobot-v1", {}, "no compiled model"),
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
    with pytest.raises(ValueError, match=r"Doubled has its own step\(\)"):
        twin_of(Doubled(env.dynamics, env.state, env.observation_space, env.action_space))
