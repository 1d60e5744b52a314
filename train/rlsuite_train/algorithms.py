"""The algorithms that the command knows, a line each. Each has a file in `presets/` too."""

import pkgutil
from typing import Any, Literal, NamedTuple

from gym_rlsuite import checks


class Algorithm(NamedTuple):
    path: str
    family: Literal["tabular", "planner", "linear", "network"]

    def load(self) -> Any:
        """The class."""
        return pkgutil.resolve_name(self.path)

    @property
    def class_name(self) -> str:
        return self.path.partition(":")[2]

    @property
    def is_stock(self) -> bool:
        """Whether it comes from Stable-Baselines3 or sb3-contrib, whose files hold pickles."""
        return not self.path.startswith("rlsuite_agents")


ALGORITHMS = {
    "q-learning": Algorithm("rlsuite_agents:QLearning", "tabular"),
    "sarsa": Algorithm("rlsuite_agents:SARSA", "tabular"),
    "expected-sarsa": Algorithm("rlsuite_agents:ExpectedSARSA", "tabular"),
    "double-q": Algorithm("rlsuite_agents:DoubleQLearning", "tabular"),
    "dyna-q": Algorithm("rlsuite_agents:DynaQ", "tabular"),
    "monte-carlo": Algorithm("rlsuite_agents:MonteCarlo", "tabular"),
    "value-iteration": Algorithm("rlsuite_agents:ValueIteration", "planner"),
    "policy-iteration": Algorithm("rlsuite_agents:PolicyIteration", "planner"),
    "linear-q": Algorithm("rlsuite_agents:LinearQLearning", "linear"),
    "linear-sarsa": Algorithm("rlsuite_agents:LinearSARSA", "linear"),
    "linear-ac": Algorithm("rlsuite_agents:LinearActorCritic", "linear"),
    "per-ddqn": Algorithm("rlsuite_agents:PERDoubleDQN", "network"),
    "rainbow": Algorithm("rlsuite_agents:Rainbow", "network"),
    "dqn": Algorithm("stable_baselines3:DQN", "network"),
    "ppo": Algorithm("stable_baselines3:PPO", "network"),
    "a2c": Algorithm("stable_baselines3:A2C", "network"),
    "qrdqn": Algorithm("sb3_contrib:QRDQN", "network"),
    "trpo": Algorithm("sb3_contrib:TRPO", "network"),
    "sac": Algorithm("stable_baselines3:SAC", "network"),
    "tqc": Algorithm("sb3_contrib:TQC", "network"),
}


def algorithm(name: str) -> Algorithm:
    return ALGORITHMS[checks.choice("algorithm", name, ALGORITHMS)]
