"""The peers of the course's learners: the textbook's boxes, as people write them by hand."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from plain_loops import EPSILON, GAMMA, STEP_SIZE

LAMBDA, BONUS, PLANNING_STEPS, THRESHOLD = 0.9, 1e-3, 10, 1e-4
TARGET = np.tile([0.1, 0.4, 0.4, 0.1], (16, 1))
rng = np.random.default_rng(0)


def play(env: gym.Env, steps: int, choose: Callable[[Any], int]) -> Iterator[tuple[Any, ...]]:
    """Yield (state, action, reward, next state, terminated, ended)."""
    state, _ = env.reset(seed=0)
    for _ in range(steps):
        action = choose(state)
        following, reward, terminated, truncated, _ = env.step(action)
        yield state, action, reward, following, terminated, terminated or truncated
        state = env.reset()[0] if terminated or truncated else following


def episodes(env: gym.Env, steps: int, choose: Callable[[Any], int]) -> Iterator[list[Any]]:
    episode = []
    for state, action, reward, _, _, ended in play(env, steps, choose):
        episode.append((state, action, reward))
        if ended:
            yield episode
            episode = []


def epsilon_greedy(q: np.ndarray) -> int:
    if rng.random() < EPSILON:
        return rng.integers(len(q))
    best = np.flatnonzero(q == q.max())
    return best[rng.integers(len(best))] if len(best) > 1 else best[0]


def td_prediction(env: gym.Env, steps: int) -> None:
    v = np.zeros(env.observation_space.n)
    for state, _, reward, following, terminated, _ in play(env, steps, lambda _: 0):
        v[state] += STEP_SIZE * (reward + GAMMA * v[following] * (not terminated) - v[state])


def true_online(env: gym.Env, steps: int, size: float = 0.01) -> None:
    n = env.observation_space.n
    features = np.eye(10)[np.clip((np.arange(n) - 1) // 100, 0, 9)] if n > 1000 else np.eye(n)
    (w, z), old = np.zeros((2, features.shape[1])), 0.0
    for state, _, reward, following, terminated, ended in play(env, steps, lambda _: 0):
        x = features[state]
        value, next_value = w @ x, w @ features[following] * (not terminated)
        z = GAMMA * LAMBDA * z + (1 - size * GAMMA * LAMBDA * z @ x) * x
        w += size * (reward + GAMMA * next_value - old) * z - size * (value - old) * x
        z, old = (0 * z, 0.0) if ended else (z, next_value)


def weighted_sampling(env: gym.Env, steps: int) -> None:
    v, totals = np.zeros((2, env.observation_space.n))
    for episode in episodes(env, steps, lambda _: rng.integers(4)):
        total, weight = 0.0, 1.0
        for state, action, reward in reversed(episode):
            total, weight = reward + GAMMA * total, weight * TARGET[state, action] / 0.25
            totals[state] += weight
            v[state] += weight / totals[state] * (total - v[state])


def exploring_starts(env: gym.Env, steps: int) -> None:
    q, visits = np.zeros((2, 32, 11, 2, 2))
    firsts = [rng.integers(2)]
    for episode in episodes(env, steps, lambda s: firsts.pop() if firsts else np.argmax(q[s])):
        total = 0.0
        for state, action, reward in reversed(episode):
            total, pair = reward + GAMMA * total, (*state, action)
            visits[pair] += 1
            q[pair] += (total - q[pair]) / visits[pair]
        firsts.append(rng.integers(2))


def off_policy_control(env: gym.Env, steps: int) -> None:
    q, totals = np.zeros((2, env.observation_space.n, 4))
    for episode in episodes(env, steps, lambda state: epsilon_greedy(q[state])):
        total, weight = 0.0, 1.0
        for state, action, reward in reversed(episode):
            total = reward + GAMMA * total
            totals[state, action] += weight
            q[state, action] += weight / totals[state, action] * (total - q[state, action])
            if action != np.argmax(q[state]):
                break
            weight /= 1 - EPSILON + EPSILON / 4


def reinforce(env: gym.Env, steps: int) -> None:
    theta, v = np.zeros((env.observation_space.n, 4)), np.zeros(env.observation_space.n)

    def softmax(state: int) -> np.ndarray:
        weights = np.exp(theta[state] - theta[state].max())
        return weights / weights.sum()

    for episode in episodes(env, steps, lambda state: rng.choice(4, p=softmax(state))):
        returns = [0.0]
        for _, _, reward in reversed(episode):
            returns.append(reward + GAMMA * returns[-1])
        for time, (state, action, _) in enumerate(episode):
            advantage, gradient = returns[-1 - time] - v[state], -softmax(state)
            gradient[action] += 1
            v[state] += STEP_SIZE * advantage
            theta[state] += STEP_SIZE * GAMMA**time * advantage * gradient


def ucb(env: gym.Env, steps: int) -> None:
    q, counts = np.zeros((2, env.action_space.n))

    def choose(_: int) -> int:
        return np.argmax(q + 2 * np.sqrt(np.log(counts.sum() + 1) / (counts + 1e-9)))

    for _, action, reward, *_ in play(env, steps, choose):
        counts[action] += 1
        q[action] += (reward - q[action]) / counts[action]


def dyna_q_plus(env: gym.Env, steps: int) -> None:
    q, model, states = np.zeros((env.observation_space.n, 4)), {}, []
    for time, step in enumerate(play(env, steps, lambda state: epsilon_greedy(q[state]))):
        state, action, reward, following, _, _ = step
        q[state, action] += STEP_SIZE * (reward + GAMMA * q[following].max() - q[state, action])
        if (state, 0) not in model:
            states.append(state)
            model |= {(state, each): (0.0, state, 0) for each in range(4)}
        model[state, action] = reward, following, time
        for _ in range(PLANNING_STEPS):
            pair = states[rng.integers(len(states))], rng.integers(4)
            reward, following, tried = model[pair]
            target = reward + BONUS * np.sqrt(time - tried) + GAMMA * q[following].max()
            q[pair] += STEP_SIZE * (target - q[pair])


def prioritized_sweeping(env: gym.Env, steps: int) -> None:
    q, model, sources, queue = np.zeros((env.observation_space.n, 4)), {}, defaultdict(set), []

    def error(pair: tuple[int, int]) -> float:
        reward, following = model[pair]
        return reward + GAMMA * q[following].max() - q[pair]

    def consider(pair: tuple[int, int]) -> None:
        if (priority := abs(error(pair))) > THRESHOLD:
            heapq.heappush(queue, (-priority, pair))

    for state, action, reward, following, *_ in play(env, steps, lambda s: epsilon_greedy(q[s])):
        model[state, action] = reward, following
        sources[following].add((state, action))
        consider((state, action))
        for _ in range(PLANNING_STEPS):
            if not queue:
                break
            _, pair = heapq.heappop(queue)
            q[pair] += error(pair)
            for source in sources[pair[0]]:
                consider(source)


def differential_sarsa(env: gym.Env, steps: int) -> None:
    q, average = np.zeros((*env.observation_space.nvec, 2)), 0.0
    state = tuple(env.reset(seed=0)[0])
    action = epsilon_greedy(q[state])
    for _ in range(steps):
        observation, reward, *_ = env.step(action)
        following = tuple(observation)
        next_action = epsilon_greedy(q[following])
        error = reward - average + q[following][next_action] - q[state][action]
        average += 0.01 * error
        q[state][action] += STEP_SIZE * error
        state, action = following, next_action
