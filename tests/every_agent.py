"""Every agent with settings for a quick run, and ways to compare two runs."""

import gymnasium as gym
import numpy as np
import torch

import gym_rlsuite  # noqa: F401
import rlsuite_agents

_SMALL_NET = {
    "learning_starts": 40,
    "buffer_size": 300,
    "batch_size": 8,
    "target_update_interval": 50,
    "policy_kwargs": {"net_arch": [16]},
}
LEARNERS = {
    "QLearning": {},
    "SARSA": {},
    "SARSA-traces": {"trace_decay": 0.8},
    "QLearning-n-step": {"n_steps": 3},
    "ExpectedSARSA": {},
    "DoubleQLearning": {},
    "DynaQ": {"planning_steps": 3, "bonus": 0.01},
    "MonteCarlo": {},
    "MonteCarlo-off-policy": {"off_policy": True, "exploring_starts": True},
    "PrioritizedSweeping": {"planning_steps": 3, "last_outcome": True},
    "DifferentialSARSA": {"exploration": "ucb"},
    "Reinforce": {},
    "TDPrediction": {"trace_decay": 0.5, "behaviour_policy": lambda _: [0.2] + [0.1] * 8},
    "MonteCarloPrediction": {"policy": "LinearPolicy", "features": {"tilings": 2, "tiles": 3}},
    "LinearQLearning": {"features": {"kind": "tiles", "tilings": 2, "tiles": 3}},
    "LinearSARSA": {"features": {"kind": "tiles", "tilings": 2, "tiles": 3}, "trace_decay": 0.5},
    "LinearActorCritic": {"trace_decay": 0.5, "critic_trace_decay": 0.5},
    "PERDoubleDQN": _SMALL_NET,
    "Rainbow": _SMALL_NET,
}
PLANNERS = {"ValueIteration": {}, "PolicyIteration": {}}
AGENTS = LEARNERS | PLANNERS


def small_track(**options):
    """Random, with restarts, and with episodes that end both ways."""
    options = {"max_episode_steps": 12, "crash": "harsh", "max_speed": 2} | options
    return gym.make("Racetrack-v0", track=["S...#", "S....", "###.F"], **options)


def class_of(name):
    return getattr(rlsuite_agents, name.split("-")[0])


def make(name, env=None, **settings):
    settings = {"seed": 0} | AGENTS[name] | settings
    policy = settings.pop("policy", next(iter(class_of(name).policy_aliases)))
    return class_of(name)(policy, small_track() if env is None else env, **settings)


def outcome(model):
    """All that a run leaves behind, wall times aside, in a form that `==` compares to the bit."""
    state = model._state()
    state["recent_episodes"] = [(each["r"], each["l"]) for each in state["recent_episodes"]]
    if episodes := state.pop("episodes_in_progress", None):
        state["envs"] = episodes["envs"], episodes["observation"], episodes["memory"]["actions"]
    # Spare rows, and the planned length of the run, depend on where it was split.
    memory = state.pop("memory", {})
    state["exploration"] = getattr(model, "exploration_rate", None)
    state["model"] = memory.get("model_sizes")
    return _plain([model.get_parameters(), state])


def _plain(value):
    if isinstance(value, torch.Tensor | np.ndarray):
        return np.asarray(value).tobytes()
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value


class Script(gym.Env):
    """Plays back (observation, reward, terminated, truncated) steps, and notes the actions."""

    def __init__(self, steps, n_states=4, n_actions=1):
        self.observation_space = gym.spaces.Discrete(n_states)
        self.action_space = gym.spaces.Discrete(n_actions)
        self.steps, self.actions = steps, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.actions.append(int(action))
        return *self.steps[(len(self.actions) - 1) % len(self.steps)], {}


def constant_epsilon(epsilon):
    return {"exploration_initial_eps": epsilon, "exploration_final_eps": epsilon}
