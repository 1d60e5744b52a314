"""Tile-coded SARSA with SB3's own evaluation callback, which keeps the best model."""

from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from rlsuite_agents import LinearSARSA, Tiles

eval_env = make_vec_env("MountainCar-v0", seed=1)
evaluation = EvalCallback(eval_env, eval_freq=250_000, best_model_save_path="runs/mountain-car")
model = LinearSARSA("LinearPolicy", "MountainCar-v0", features=Tiles(tiles=16), seed=0)
model.learn(1_000_000, evaluation)

best = LinearSARSA.load("runs/mountain-car/best_model")
mean, deviation = evaluate_policy(best, eval_env, n_eval_episodes=20)
print(f"Best model: {mean:.1f} +- {deviation:.1f}")
