"""Draws the pictures of plots.md. Run it from the repository's root."""

import io
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

from gym_rlsuite import exact, plot
from rlsuite_agents import SARSA, LinearSARSA, QLearning


def solved(env_id, gamma=1.0):
    env = gym.make(env_id)
    return env, exact.solve(env, gamma)


def save(name, drawn):
    picture = io.BytesIO()
    drawn.figure.savefig(picture, dpi=76)
    small = Image.open(picture).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    small.save(Path(__file__).parent / "images" / f"plot-{name}.png", optimize=True)


cliff = "CliffWalking-classic-v0"
learners = [
    agent("TabularPolicy", cliff, epsilon=0.1, learning_rate=0.5, seed=0).learn(episodes=500)
    for agent in (SARSA, QLearning)
]
car = LinearSARSA("LinearPolicy", "MountainCar-v0", seed=0).learn(200_000)

save("lake", plot.overview(*solved("FrozenLake-v1", 0.99)))
save("triangles", plot.values(*solved("Gridworld-4x3-v0", 0.9), actions=True))
save("ties", plot.policy(*solved("Gridworld-jumps-v0", 0.9)))
save("regret", plot.regret(cliff, learners[0]))
save("route", plot.route(*solved("Gridworld-windy-v0"), values=True))
save("curve", plot.curve(learners, x="episode"))
save("blackjack", plot.policy(*solved("Blackjack-v1")))
save("taxi", plot.policy(*solved("Taxi-v4"), panel=["Y → G", "In taxi → G"]))
save("rental", plot.policy(*solved("CarRental-v0", 0.9)))
save("gambler", plot.overview(*solved("Gambler-v0")))
save("car", plot.route("MountainCar-v0", car, values=True))
save("corridor", plot.policy("ShortCorridor-v0", np.array([[0.41, 0.59]])))
