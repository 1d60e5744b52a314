"""Compiled agents for Stable-Baselines3's `learn()`."""
