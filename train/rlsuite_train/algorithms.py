"""The algorithms that the command knows by name, and what kind of agent a class makes."""

import functools
import inspect
import pkgutil
from typing import Any, NamedTuple

from gym_rlsuite import checks
from gym_rlsuite.stock import is_library
from rlsuite_train.own_code import Objects, name_for, resolve

ALGORITHMS = {
    "q-learning": "rlsuite_agents:QLearning",
    "sarsa": "rlsuite_agents:SARSA",
    "expected-sarsa": "rlsuite_agents:ExpectedSARSA",
    "double-q": "rlsuite_agents:DoubleQLearning",
    "dyna-q": "rlsuite_agents:DynaQ",
    "monte-carlo": "rlsuite_agents:MonteCarlo",
    "prioritized-sweeping": "rlsuite_agents:PrioritizedSweeping",
    "reinforce": "rlsuite_agents:Reinforce",
    "differential-sarsa": "rlsuite_agents:DifferentialSARSA",
    "td-prediction": "rlsuite_agents:TDPrediction",
    "mc-prediction": "rlsuite_agents:MonteCarloPrediction",
    "value-iteration": "rlsuite_agents:ValueIteration",
    "policy-iteration": "rlsuite_agents:PolicyIteration",
    "linear-q": "rlsuite_agents:LinearQLearning",
    "linear-sarsa": "rlsuite_agents:LinearSARSA",
    "linear-ac": "rlsuite_agents:LinearActorCritic",
    "per-ddqn": "rlsuite_agents:PERDoubleDQN",
    "rainbow": "rlsuite_agents:Rainbow",
    "dqn": "stable_baselines3:DQN",
    "ppo": "stable_baselines3:PPO",
    "a2c": "stable_baselines3:A2C",
    "qrdqn": "sb3_contrib:QRDQN",
    "trpo": "sb3_contrib:TRPO",
    "sac": "stable_baselines3:SAC",
    "tqc": "sb3_contrib:TQC",
}
"""Each may have a file in `presets/` too."""

_imported = functools.cache(pkgutil.resolve_name)


class Algorithm(NamedTuple):
    maker: Any  # an SB3 algorithm's class, or whatever makes a plain agent

    def extends(self, base: str) -> bool:
        return inspect.isclass(self.maker) and issubclass(self.maker, _imported(base))

    @property
    def is_ours(self) -> bool:
        """One of our agents, or a subclass of one."""
        return self.extends("rlsuite_agents.core.agent:Agent")

    @property
    def is_plain(self) -> bool:
        """It has only `learn` and `predict`, and cannot be saved."""
        return not self.extends("stable_baselines3.common.base_class:BaseAlgorithm")

    @property
    def is_stock(self) -> bool:
        """Any other SB3 algorithm. Its files hold pickles."""
        return not (self.is_ours or self.is_plain)

    @property
    def is_planner(self) -> bool:
        return self.extends("rlsuite_agents.planning.agent:PlanningAgent")

    @property
    def has_network(self) -> bool:
        return self.is_stock or (self.is_ours and "MlpPolicy" in self.maker.policy_aliases)

    @property
    def unit(self) -> str:
        """What its `num_timesteps` counts."""
        return "sweeps" if self.is_planner else "steps"

    @property
    def has_own_defaults(self) -> bool:
        """A user's constructor states settings of its own, which no preset should override."""
        bases = getattr(self.maker, "__mro__", ())
        return any("__init__" in vars(each) and not _is_library(each) for each in bases)

    def setting_names(self) -> list[str]:
        from rlsuite_agents.core.settings import setting_names
        from rlsuite_agents.probes.agents import plain_setting_names

        if self.is_plain:
            return plain_setting_names(self.maker)
        return ["policy", *setting_names(self.maker)]

    def nearest_named(self) -> str | None:
        """The algorithm that it is or extends, whose preset it takes."""
        names = (name_of(base) for base in getattr(self.maker, "__mro__", ()))
        is_tabular = self.extends("rlsuite_agents:TabularAgent")
        return next(filter(None, names), "q-learning" if is_tabular else None)


def algorithm(name: str, objects: Objects | None = None) -> Algorithm:
    check_name(name)
    if name in ALGORITHMS:
        return Algorithm(_imported(ALGORITHMS[name]))
    return Algorithm(resolve(name, objects))


def check_name(name: str) -> None:
    """Refuse an unknown name, without importing any agent."""
    if ":" not in name:
        try:
            checks.choice("algorithm", name, ALGORITHMS)
        except ValueError as error:
            raise ValueError(f"{error} For your own, give MODULE:CLASS.") from None


def algorithm_name(given: object, objects: dict[str, Any]) -> str:
    """The name of an algorithm, however it was given. A user's own is added to `objects`."""
    if not (isinstance(given, str) or callable(given)):
        raise ValueError(
            "An algorithm is a name, a class, or a function that makes a plain agent, since each "
            f"run needs a new one; not {given!r:.100}"
        )
    if isinstance(given, functools.partial) and not Algorithm(given.func).is_plain:
        raise ValueError(
            f"Give an SB3 algorithm's arguments as Contender({given.func.__name__}, "
            f"settings={given.keywords!r:.100}), not in a partial"
        )
    return name_of(given) or name_for(given, objects)


def _is_library(cls: type) -> bool:
    return is_library(cls.__module__) or cls.__module__ in ("builtins", "abc", "typing")


def name_of(cls: object) -> str | None:
    """The name of a class in `ALGORITHMS`, if it has one."""
    ending = f":{getattr(cls, '__name__', '')}"
    named = (name for name, path in ALGORITHMS.items() if path.endswith(ending))
    return next((name for name in named if algorithm(name).maker is cls), None)
