"""The peers of the tabular and linear agents: the loops that people write by hand."""

import gymnasium as gym
import numpy as np

GAMMA, EPSILON, STEP_SIZE = 0.99, 0.1, 0.1


def numpy_q_learning(env_id: str, steps: int) -> None:
    env, rng = gym.make(env_id), np.random.default_rng(0)
    space, n_actions = env.observation_space, env.action_space.n
    is_discrete = isinstance(space, gym.spaces.Discrete)
    q = np.zeros((space.n, n_actions) if is_discrete else (*space.nvec, n_actions))
    key = int if is_discrete else tuple
    state = key(env.reset(seed=0)[0])
    for _ in range(steps):
        action = rng.integers(n_actions) if rng.random() < EPSILON else np.argmax(q[state])
        observation, reward, terminated, truncated, _ = env.step(action)
        next_state = key(observation)
        target = reward + GAMMA * np.max(q[next_state]) * (not terminated)
        q[state][action] += STEP_SIZE * (target - q[state][action])
        state = key(env.reset()[0]) if terminated or truncated else next_state


def numpy_tile_coding(steps: int, tilings: int = 8, tiles: int = 8) -> None:
    """Linear Q-learning on CartPole, with the tilings vectorised."""
    env, rng = gym.make("CartPole-v1"), np.random.default_rng(0)
    high = np.array([2.4, 3.0, 0.21, 3.0])
    shifts = np.outer(np.arange(tilings), [1, 3, 5, 7]) % tilings / tilings
    strides = (tiles + 1) ** np.arange(4)
    bases = np.arange(tilings) * (tiles + 1) ** 4
    weights = np.zeros((tilings * (tiles + 1) ** 4, 2))

    def features(observation: np.ndarray) -> np.ndarray:
        position = np.clip((observation + high) / (2 * high), 0, 0.999) * tiles
        return bases + (position + shifts).astype(int) @ strides

    active = features(env.reset(seed=0)[0])
    for _ in range(steps):
        q = weights[active].sum(axis=0)
        action = rng.integers(2) if rng.random() < EPSILON else np.argmax(q)
        observation, reward, terminated, truncated, _ = env.step(action)
        following = features(observation)
        target = reward + GAMMA * weights[following].sum(axis=0).max() * (not terminated)
        weights[active, action] += STEP_SIZE / tilings * (target - q[action])
        active = features(env.reset()[0]) if terminated or truncated else following


def jax_q_learning(steps: int):
    """Returns a compiled `lax.scan` over FrozenLake's table, its random numbers drawn in bulk."""
    import jax
    import jax.numpy as jnp

    table = gym.make("FrozenLake-v1").unwrapped.P
    outcomes = np.array([[(table[s][a] * 3)[:3] for a in range(4)] for s in range(16)])
    next_states = jnp.array(outcomes[..., 1], int)
    rewards, endings = jnp.array(outcomes[..., 2]), jnp.array(outcomes[..., 3], bool)

    def step(carry, draws):
        q, state, elapsed = carry
        action = jnp.where(draws[0] < EPSILON, (draws[1] * 4).astype(int), jnp.argmax(q[state]))
        outcome = state, action, (draws[2] * 3).astype(int)
        following, terminated = next_states[outcome], endings[outcome]
        target = rewards[outcome] + GAMMA * q[following].max() * ~terminated
        q = q.at[state, action].add(STEP_SIZE * (target - q[state, action]))
        done = terminated | (elapsed == 99)
        return (q, jnp.where(done, 0, following), jnp.where(done, 0, elapsed + 1)), None

    @jax.jit
    def train(key):
        draws = jax.random.uniform(key, (steps, 3))
        return jax.lax.scan(step, (jnp.zeros((16, 4)), 0, 0), draws)[0][0]

    return lambda: train(jax.random.key(0)).block_until_ready()
