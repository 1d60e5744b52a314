"""Q-learning walks along the cliff's edge. SARSA, which allows for its own slips, keeps away."""

import gymnasium as gym

import gym_rlsuite  # noqa: F401
from rlsuite_agents import SARSA, QLearning

for agent in (QLearning, SARSA):
    model = agent("TabularPolicy", "CliffWalking-classic-v0", learning_rate=0.1, seed=0)
    model.learn(200_000)

    env = gym.make("CliffWalking-classic-v0")
    observation, _ = env.reset(seed=0)
    route, done = [divmod(observation, 12)], False
    while not done:
        action, _ = model.predict(observation, deterministic=True)
        observation, _, terminated, truncated, _ = env.step(action)
        route.append(divmod(observation, 12))
        done = terminated or truncated

    print(f"{agent.__name__}: {len(route) - 1} steps")
    for row in range(4):
        print("".join("*" if (row, column) in route else "." for column in range(12)))
