"""Agents as researchers extend them, for the command to import."""

from collections import Counter

import gymnasium as gym
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from rlsuite_agents import PERDoubleDQN


class Extractor(FlattenExtractor):
    pass


def counting(base):
    class Counting(base):
        def __init__(self, policy, env, **settings):
            network = {"features_extractor_class": Extractor, "net_arch": [4]}
            super().__init__(policy, env, **settings | {"policy_kwargs": network})
            self.counts, self.bonus = Counter(), lambda count: count**-0.5

        def _setup_model(self):
            super()._setup_model()
            self.predictor = torch.nn.Linear(1, 1)
            self.predictor.bias.data.zero_()

        def _on_step(self):
            super()._on_step()
            self.counts["steps"] += 1
            self.predictor.bias.data += 1
            self.snapshots = [self.q_net]

    return Counting


def wrapping(wrap):
    class Wrapping(PERDoubleDQN):
        def __init__(self, policy, env, **settings):
            super().__init__(policy, wrap(env), **settings)

    return Wrapping


class Hooked(PERDoubleDQN):
    def _setup_model(self):
        super()._setup_model()
        self.q_net.register_forward_hook(lambda *given: -given[-1])


Ours, Stock = counting(PERDoubleDQN), counting(DQN)
Halving = wrapping(lambda env: gym.wrappers.TransformObservation(env, lambda x: x / 2, None))
Flipping = wrapping(lambda env: gym.wrappers.TransformAction(env, lambda action: 1 - action, None))
Stacking = wrapping(lambda env: VecFrameStack(DummyVecEnv([lambda: env]), 2))
Shaping = wrapping(lambda env: gym.wrappers.TransformReward(env, lambda reward: reward / 2))
