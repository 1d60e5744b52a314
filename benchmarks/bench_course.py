"""The course's learners, fused, each beside a plain NumPy loop of the same algorithm."""

from collections.abc import Iterator

import gymnasium as gym
import numpy as np
import plain_course as plain
from harness import Row, rate

import gym_rlsuite  # noqa: F401
import rlsuite_agents as agents

LAKE, MAZE, WALK = "FrozenLake-v1", "Gridworld-dyna-v0", "RandomWalk-v0"
TARGET = 50
PLAIN_STEPS = 10_000

LONG_WALK = {"id": WALK, "n_states": 1000}
GROUPS = {"policy": "LinearPolicy", "features": agents.Bins(10, low=0.5, high=1000.5)}
OFF_POLICY = {"target_policy": plain.TARGET, "behaviour_policy": np.full((16, 4), 0.25)}
CONSTANT = {"epsilon": plain.EPSILON, "learning_rate": plain.STEP_SIZE}
TRUE_ONLINE = {"trace_decay": plain.LAMBDA, "traces": "true-online", "learning_rate": 0.01}

# The work, its env, our agent and its settings, the plain loop, and the steps to time ours on.
CASES = [
    ("TD(0) prediction", {"id": WALK}, "TDPrediction", {}, plain.td_prediction, 4_000_000),
    (
        "True online TD(0.9), 19 states",
        {"id": WALK, "n_states": 19},
        "TDPrediction",
        TRUE_ONLINE,
        plain.true_online,
        2_000_000,
    ),
    (
        "True online TD(0.9), 1,000 states in 10 groups",
        LONG_WALK,
        "TDPrediction",
        GROUPS | TRUE_ONLINE,
        plain.true_online,
        1_000_000,
    ),
    (
        "Monte Carlo prediction, weighted sampling",
        {"id": LAKE},
        "MonteCarloPrediction",
        OFF_POLICY | {"first_visit": False},
        plain.weighted_sampling,
        4_000_000,
    ),
    (
        "Monte Carlo, exploring starts",
        {"id": "Blackjack-v1"},
        "MonteCarlo",
        {"exploring_starts": True, "epsilon": 0},
        plain.exploring_starts,
        1_000_000,
    ),
    (
        "Monte Carlo, off-policy",
        {"id": LAKE},
        "MonteCarlo",
        {"off_policy": True, "epsilon": plain.EPSILON},
        plain.off_policy_control,
        4_000_000,
    ),
    ("REINFORCE with a baseline", {"id": LAKE}, "Reinforce", {}, plain.reinforce, 2_000_000),
    (
        "UCB",
        {"id": "Bandit-v0"},
        "QLearning",
        {"exploration": "ucb", "visit_scale": 1},
        plain.ucb,
        1_000_000,
    ),
    (
        "Dyna-Q+, 10 planning steps",
        {"id": MAZE},
        "DynaQ",
        CONSTANT | {"bonus": plain.BONUS, "last_outcome": True},
        plain.dyna_q_plus,
        1_000_000,
    ),
    (
        "Prioritized sweeping",
        {"id": MAZE},
        "PrioritizedSweeping",
        {"epsilon": plain.EPSILON, "last_outcome": True},
        plain.prioritized_sweeping,
        4_000_000,
    ),
    (
        "Differential SARSA",
        {"id": "AccessControl-v0"},
        "DifferentialSARSA",
        CONSTANT,
        plain.differential_sarsa,
        4_000_000,
    ),
]


def rows() -> Iterator[Row]:
    for work, env, name, settings, loop, steps in CASES:
        arguments = {"policy": "TabularPolicy", "seed": 0, "fused": True} | settings
        agent, ours, theirs = getattr(agents, name), gym.make(**env), gym.make(**env)
        speeds = (
            rate(lambda: agent(env=ours, **arguments).learn(steps), steps),  # noqa: B023
            rate(lambda: loop(theirs, PLAIN_STEPS), PLAIN_STEPS),  # noqa: B023
        )
        label = f"{work}, fused, {env['id']}"
        yield Row(label, "steps/s", speeds[0], "plain NumPy loop", speeds[1], TARGET)
