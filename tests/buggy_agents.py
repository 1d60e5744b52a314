"""Agents as a student would write them, each with a switch for one bug."""

import numpy as np


class Tabular:
    """Q-learning or SARSA on a plain Gymnasium env. `predict` returns a bare action."""

    def __init__(self, env, gamma, seed, bug=None, off_policy=True, epsilon=0.1, rate=0.1):
        self.env, self.bug, self.rate = env, bug, rate
        self.rng = np.random.default_rng(seed)
        wrong = {"no discount": 1.0, "fixed discount": 0.9, "squared discount": gamma**2}
        self.gamma = (wrong | {"myopic": 0.0}).get(bug, gamma)
        self.epsilon = 0.0 if bug == "greedy" else epsilon
        self.takes_max = off_policy != (bug == "other target")
        self.build()

    def build(self):
        self.q = np.zeros((self.env.observation_space.n, self.env.action_space.n))

    def values(self, observation):
        return self.q[0 if self.bug == "blind" else observation]

    def move(self, observation, action, target):
        values = self.values(observation)
        values[action] += self.rate * (target - values[action] * (self.bug != "adds up"))

    def predict(self, observation):
        return int(self.values(observation).argmax())

    def act(self, observation):
        values = self.values(observation).tolist()
        explores = self.rng.random() < self.epsilon
        actions = [a for a, value in enumerate(values) if explores or value == max(values)]
        return actions[int(self.rng.random() * len(actions))]

    def learn(self, steps):
        last_reward = 0.0
        while steps > 0:
            episode = self.play()
            steps -= len(episode)
            rewards = [step[2] for step in episode]
            shifted = {
                "late rewards": [0.0, *rewards],
                "late rewards, across episodes": [last_reward, *rewards],
                "early rewards": [*rewards[1:], 0.0],
            }
            for step, reward in zip(episode, shifted.get(self.bug, rewards), strict=False):
                self.update(*step[:2], reward, *step[3:])
            last_reward = rewards[-1]

    def play(self):
        observation, _ = self.env.reset()
        action, episode, is_over = self.act(observation), [], False
        while not is_over:
            following, reward, terminated, truncated, _ = self.env.step(action)
            is_over = terminated or truncated
            if is_over and self.bug == "runs into the next episode":
                following, terminated = self.env.reset()[0], False
            next_action = self.act(following)
            ends = {"ignores the end": False, "ends at the limit": is_over}.get(
                self.bug, terminated
            )
            episode.append((observation, action, reward, following, next_action, ends))
            if self.bug == "stale state":
                action = self.act(observation)
            else:
                observation, action = following, next_action
        return episode

    def update(self, observation, action, reward, following, next_action, ends):
        values = self.values(observation if self.bug == "same state" else following)
        best = values.argmax() if self.bug == "argmax" else values.max()
        ahead = 0.0 if ends else best if self.takes_max else values[next_action]
        target = reward + self.gamma * ahead
        if self.bug != "frozen":
            self.move(observation, action, -target if self.bug == "wrong sign" else target)


class Racer(Tabular):
    """The same with the table of a Racetrack assignment."""

    def build(self):
        self.q = np.zeros((*self.env.observation_space.nvec, self.env.action_space.n))

    def values(self, observation):
        x, y, vx, vy = observation
        return self.q[x, y, 0, 0] if self.bug == "no velocity" else self.q[x, y, vx, vy]


class Neural(Tabular):
    """The same with one hidden layer. It needs vectors, and `predict` is SB3's."""

    def build(self):
        inputs, hidden = self.env.observation_space.shape[0], 32
        self.first = self.rng.normal(0, 0.5, (inputs, hidden))
        self.second = self.rng.normal(0, 0.05, (hidden, self.env.action_space.n))

    def hidden(self, observation):
        return np.tanh(self.first[0] if self.bug == "blind" else observation @ self.first)

    def values(self, observation):
        return self.hidden(observation) @ self.second

    def move(self, observation, action, target):
        hidden = self.hidden(observation)
        change = 0.3 * self.rate * np.clip(target - hidden @ self.second[:, action], -1, 1)
        self.first += change * np.outer(observation, self.second[:, action] * (1 - hidden**2))
        self.second[:, action] += change * hidden

    def predict(self, observation, deterministic=False):
        return np.array(super().predict(observation) if deterministic else 0), None


PROBE_OF_BUG = {
    "frozen": "learning",
    "wrong sign": "learning",
    "stale state": "next-state",
    "late rewards": "reward-timing",
    "late rewards, across episodes": "reward-timing",
    "early rewards": "reward-timing",
    "blind": "observation",
    "ignores the end": "termination",
    "runs into the next episode": "termination",
    "greedy": "exploration",
    "no discount": "discount",
    "fixed discount": "discount",
    "squared discount": "discount",
    "myopic": "discount",
    "argmax": "discount",
    "same state": "discount",
    "adds up": "discount",
    "ends at the limit": "time-limit",
    "other target": "target",
}
