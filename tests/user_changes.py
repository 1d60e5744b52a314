"""Things that users do to a model, its parts and its env. Each takes (model, monkeypatch)."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.toy_text import FrozenLakeEnv, frozen_lake
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.utils import ConstantSchedule
from torch import nn
from torch.nn.utils import parametrizations, prune

from gym_rlsuite.env import KernelEnv
from gym_rlsuite.racetrack.env import RacetrackEnv
from rlsuite_agents import PrioritizedReplayBuffer
from rlsuite_agents.tabular.q_learning import QLearningRule
from rlsuite_agents.tabular.sarsa import SarsaRule


def setting(name, value):
    return lambda model, _: setattr(model, name, value)


def wrapping(find, name, change):
    """Pass each result of a method through `change`, on whichever object or class `find` gives."""

    def apply(model, patch):
        method = getattr(owner := find(model), name)
        patch.setattr(owner, name, lambda *a, **k: change(method(*a, **k)), raising=False)

    return apply


def feeding(find, name, change):
    """Pass a method's arguments through `change`."""

    def apply(model, patch):
        method = getattr(owner := find(model), name)
        patch.setattr(owner, name, lambda *a, **k: method(*change(*a), **k))

    return apply


def on(find, name, value):
    return lambda model, patch: patch.setattr(find(model), name, value, raising=False)


def itself(model):
    return model


def outer(model):
    return model.env.envs[0]


def base(model):
    return outer(model).unwrapped


def limit(model):
    return outer(model).env


def optimizer(model):
    return model.policy.optimizer


def buffer(model):
    return model.replay_buffer


def first_layer(model):
    return model.q_net.q_net[0]


def shaped(result):
    return result[0], result[1] - 0.25, *result[2:]


def with_mask(result):
    return *result[:-1], result[-1] | {"action_mask": np.arange(4) > 0}


def reseeded(result):
    return 0 * result[0] + 4, result[1]


class PlainRule:
    def look_ahead(self, q, mask, explorer):
        return q.mean(), -1

    def follows(self, q, mask, action):
        return True


class Mean(NamedTuple):
    look_ahead, follows = PlainRule.look_ahead, PlainRule.follows


def update(self, step):
    self.q_table[step.state, step.action] += 0.1 * (step.reward - 1)


def edit_table(model, _):
    base(model).P[0][2] = [[1.0, 1, 3.0, False]]


def start_elsewhere(model, _):
    base(model).initial_state_distrib = np.eye(16)[6]


def wrap_in_place(model, _):
    model.env.envs[0] = gym.wrappers.TransformReward(outer(model), lambda reward: reward - 1)


def swap_table(model, _):
    model.policy.weights = torch.ones_like(model.policy.weights)


def swap_tables_data(model, _):
    model.policy.weights.data = model.policy.weights.data + 1


def fill_table(model, _):
    model.q_table[:] = 2


def closure_rate(model, _):
    rates = [0.9]
    model.lr_schedule = lambda _: rates[0]
    rates[0] = 0.01


def new_mdp(model, _):
    rows = ["S...#", "S....", "###.F"]
    base(model).mdp = RacetrackEnv(rows, "harsh", 0.6, max_speed=2).mdp


def lake():
    return gym.make("FrozenLake-v1", reward_schedule=(1, -1, -0.1))


TABULAR = {
    "gamma": setting("gamma", 0.5),
    "learning_rate": setting("learning_rate", 0.01),
    "lr_schedule": setting("lr_schedule", ConstantSchedule(0.02)),
    "a schedule's closure": closure_rate,
    "learning_rate_decay": setting("learning_rate_decay", 0.5),
    "visit_scale": setting("visit_scale", 1),
    "exploration": setting("exploration", "softmax"),
    "exploration_rate": setting("exploration_rate", 1.0),
    "exploration_final_eps": setting("exploration_final_eps", 0.9),
    "exploration_decay": setting("exploration_decay", 0.5),
    "exploration_schedule": setting("exploration_schedule", lambda left: 1 - left / 2),
    "n_steps": setting("n_steps", 5),
    "trace_decay": setting("trace_decay", 0.8),
    "seed": setting("seed", 9),
    "set_random_seed": lambda model, _: model.set_random_seed(9),
    "scale_learning_rate": lambda model, _: model.scale_learning_rate(0.1),
    "hold_progress": lambda model, _: model.hold_progress(1),
    "rule": setting("rule", SarsaRule()),
    "rule on the class": on(type, "rule", SarsaRule()),
    "rule in plain Python": setting("rule", PlainRule()),
    "rule as a plain named tuple": setting("rule", Mean()),
    "rule's method": on(lambda _: QLearningRule, "look_ahead", PlainRule.look_ahead),
    "update on the class": on(type, "update", update),
    "update on the instance": lambda model, _: setattr(model, "update", update.__get__(model)),
    "predict on the instance": setting("predict", lambda *_, **__: (1, None)),
    "predict on the class": on(type, "predict", lambda *_, **__: (2, None)),
    "policy's action_values": wrapping(lambda model: model.policy, "action_values", np.negative),
    "table's values": fill_table,
    "table's tensor": swap_table,
    "table's data": swap_tables_data,
    "set_env": lambda model, _: model.set_env(gym.make("FrozenLake-v1", is_slippery=False)),
    "env assigned": lambda model, _: setattr(model, "env", gym.make("FrozenLake-v1")),
    "env wrapped in place": wrap_in_place,
    "env's step": wrapping(base, "step", shaped),
    "env's step on the class": wrapping(lambda _: FrozenLakeEnv, "step", shaped),
    "env's reset": wrapping(base, "reset", reseeded),
    "env's helper": on(lambda _: frozen_lake, "categorical_sample", lambda *_: 0),
    "env's action_masks": on(base, "action_masks", lambda: np.arange(4) < 2),
    "env's mask in info": wrapping(base, "step", with_mask),
    "env's table": edit_table,
    "env's start": start_elsewhere,
    "time limit": on(limit, "_max_episode_steps", 3),
    "time limit's step": wrapping(limit, "step", shaped),
    "time limit's step on the class": wrapping(lambda _: gym.wrappers.TimeLimit, "step", shaped),
    "monitor's step": wrapping(outer, "step", shaped),
    "wrapper's action_masks": on(limit, "action_masks", lambda: np.arange(4) > 1),
    "VecEnv's step": wrapping(lambda model: model.env, "step", shaped),
    "VecEnv's step_wait": wrapping(lambda model: model.env, "step_wait", shaped),
}
OUR_ENV = {
    "mdp": new_mdp,
    "checked_action": wrapping(base, "checked_action", lambda action: 8 - action),
    "info": on(base, "info", lambda: {"action_mask": np.arange(9) != 4}),
    "step on the base class": wrapping(lambda _: KernelEnv, "step", shaped),
    "SB3's Monitor on the class": wrapping(lambda _: Monitor, "step", shaped),
}


def halve_weights(model, _):
    for weights in model.q_net.parameters():
        weights.data = weights.data / 2


def from_vector(model, _):
    model.q_net.load_from_vector(model.q_net.parameters_to_vector() / 2)


def pruned(model, _):
    for network in (model.q_net, model.q_net_target):
        prune.l1_unstructured(network.q_net[0], "weight", 0.5)


def normed(model, _):
    for network in (model.q_net, model.q_net_target):
        parametrizations.weight_norm(network.q_net[0])


def tanh(model, _):
    model.q_net.q_net[1] = nn.Tanh()


def new_head(model, _):
    head = model.q_net.q_net[-1] = nn.Linear(model.q_net.q_net[-1].in_features, 2)
    for weights in head.parameters():
        nn.init.constant_(weights, 0.1)
    model.policy.optimizer = torch.optim.Adam(model.q_net.parameters())


def new_optimizer(optimizer_class, **options):
    def apply(model, _):
        model.policy.optimizer = optimizer_class(model.q_net.parameters(), lr=0.1, **options)

    return apply


def group_option(name, value):
    return lambda model, _: optimizer(model).param_groups[0].update({name: value})


def zero_gradients(optimizer, *_):
    optimizer.param_groups[0]["params"][0].grad.zero_()


def global_hook(model, patch):
    hooks = {0: lambda module, _, output: output + 1 if type(module) is nn.ReLU else None}
    patch.setitem(nn.modules.module._global_forward_hooks, *hooks.popitem())


def other_buffer(buffer_class, **options):
    def apply(model, _):
        np.random.seed(0)  # SB3's buffers draw from it
        spaces = model.observation_space, model.action_space
        model.replay_buffer = buffer_class(50, *spaces, **options)

    return apply


def doubled_rewards(samples):
    return samples._replace(rewards=2 * samples.rewards)


def slow_target(model, patch):
    on_step = model._on_step
    model._on_step = lambda: on_step() if model.num_timesteps % 2 else None


def always_left(result):
    return tuple(0 * np.asarray(each) if each is not None else None for each in result)


def rate_by_hand(model, _):
    model._update_learning_rate = lambda optimizer: optimizer.param_groups[0].update(lr=0.05)


DEEP = {
    **{
        name: setting(name, value)
        for name, value in [
            ("gamma", 0.5),
            ("tau", 0.1),
            ("batch_size", 7),
            ("train_freq", 1),
            ("gradient_steps", 3),
            ("learning_starts", 150),
            ("target_update_interval", 3),
            ("max_grad_norm", 0.01),
            ("n_steps", 4),
            ("double_q", False),
            ("loss", "squared"),
            ("per_alpha", 1),
            ("per_beta", 1),
            ("prioritized_replay", False),
            ("learning_rate", 0.1),
            ("exploration_final_eps", 1),
            ("lr_schedule", lambda left: left / 10),
            ("exploration_schedule", lambda _: 0.9),
        ]
    },
    "set_random_seed": lambda model, _: model.set_random_seed(9),
    "no target network": lambda model, _: setattr(model, "q_net_target", model.q_net),
    "predict": wrapping(itself, "predict", always_left),
    "_sample_action": wrapping(itself, "_sample_action", always_left),
    "_sample_action on the class": wrapping(type, "_sample_action", always_left),
    "_store_transition": feeding(
        itself, "_store_transition", lambda b, a, o, r, *k: (b, a, o, -r, *k)
    ),
    "_on_step": slow_target,
    "train": on(itself, "train", lambda **_: None),
    "train on the class": on(type, "train", lambda *_, **__: None),
    "_update_learning_rate": rate_by_hand,
    "_update_current_progress_remaining": on(
        itself, "_update_current_progress_remaining", lambda *_: 0
    ),
    "policy's _predict": wrapping(lambda model: model.policy, "_predict", torch.zeros_like),
    "action_space's sample": on(lambda model: model.action_space, "sample", lambda: 1),
    "weights' data": halve_weights,
    "weights from a vector": from_vector,
    "frozen weights": lambda model, _: first_layer(model).requires_grad_(False),
    "pruning": pruned,
    "weight norm": normed,
    "another activation": tanh,
    "another head": new_head,
    "network's forward": wrapping(lambda model: model.q_net, "forward", lambda q: q * 2),
    "forward on a layer's class": wrapping(lambda _: nn.ReLU, "forward", lambda x: x * 2),
    "forward hook": lambda model, _: first_layer(model).register_forward_hook(lambda *x: x[2] * 2),
    "target's hook": lambda model, _: model.q_net_target.register_forward_hook(lambda *x: x[2] + 9),
    "global hook": global_hook,
    "gradient hook": lambda model, _: first_layer(model).weight.register_hook(torch.neg),
    "another optimizer": new_optimizer(torch.optim.SGD),
    "another Adam": new_optimizer(torch.optim.Adam, eps=0.1),
    "betas": group_option("betas", (0.1, 0.5)),
    "weight_decay": group_option("weight_decay", 0.5),
    "optimizer's step": on(optimizer, "step", lambda: None),
    "optimizer's hook": lambda model, _: optimizer(model).register_step_pre_hook(zero_gradients),
    "buffer's alpha": on(buffer, "alpha", 0.1),
    "buffer's n_steps": on(buffer, "n_steps", 3),
    "buffer's add": feeding(buffer, "add", lambda o, n, a, r, *rest: (o, n, a, -r, *rest)),
    "buffer's sample": wrapping(buffer, "sample", doubled_rewards),
    "buffer's _get_samples": wrapping(
        lambda _: PrioritizedReplayBuffer, "_get_samples", doubled_rewards
    ),
    "buffer's update_priorities": on(buffer, "update_priorities", lambda *_: None),
    "a smaller buffer": other_buffer(PrioritizedReplayBuffer),
    "SB3's buffer": other_buffer(ReplayBuffer),
    "env's gravity": on(base, "gravity", 30.0),
    "env's integrator": on(base, "kinematics_integrator", "semi-implicit"),
    "env's step on the class": wrapping(lambda _: CartPoleEnv, "step", shaped),
    "time limit": on(limit, "_max_episode_steps", 5),
}

# These need a run in progress.
TABULAR_LATER = {
    "env's state": on(base, "s", 14),
    "env's generator": lambda model, _: setattr(base(model), "np_random", np.random.RandomState(5)),
    "env reset": lambda model, _: model.env.reset(),
    "env reset, as SB3 is told": lambda model, _: setattr(model, "_last_obs", model.env.reset()),
    "num_timesteps": lambda model, _: setattr(model, "num_timesteps", 10),
}
DEEP_LATER = {
    "buffer emptied": lambda model, _: buffer(model).reset(),
    "buffer's rewards": lambda model, _: buffer(model).rewards.fill(-1),
    "priorities": lambda model, _: buffer(model).update_priorities([3], [1000.0]),
    "optimizer's state": lambda model, _: optimizer(model).state.clear(),
    "target copied": lambda model, _: model.q_net_target.load_state_dict(model.q_net.state_dict()),
    "set_env": lambda model, _: model.set_env(gym.make("CartPole-v1")),
}
