"""Training someone's agent on a puzzle, and reading its answers from `predict`."""

import inspect
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlsuite_agents.probes.puzzles import Observations, Puzzle

Factory = Callable[[gym.Env, float, int], Any]

_BUDGETS = (1, 2, 4)
_VOTES = 15  # a predict without `deterministic` may explore


class Attempt(NamedTuple):
    mistakes: list[str]  # one for each wrong choice
    returns: np.ndarray  # of the training episodes


class Trainer:
    """Trains fresh agents on a puzzle, each for longer, until one answers all of it rightly."""

    def __init__(self, factory: Factory, observations: Observations, steps: int, seed: int) -> None:
        self.factory, self.observations, self.steps, self.seed = factory, observations, steps, seed
        self._attempts: dict[Puzzle, list[Attempt]] = {}

    def attempts(self, puzzle: Puzzle) -> list[Attempt]:
        made = self._attempts.setdefault(puzzle, [])
        while len(made) < len(_BUDGETS) and (not made or made[-1].mistakes):
            seed = self.seed * len(_BUDGETS) + len(made)
            made.append(self.attempt(puzzle, self.steps * _BUDGETS[len(made)], seed))
        return made

    def solves(self, *puzzles: Puzzle) -> bool:
        return not any(self.attempts(puzzle)[-1].mistakes for puzzle in puzzles)

    def attempt(self, puzzle: Puzzle, steps: int, seed: int) -> Attempt:
        env = puzzle.make_env(self.observations)
        env.reset(seed=seed)  # for agents that seed neither of these
        env.action_space.seed(seed + 1)
        agent = self.factory(env, puzzle.gamma, seed)
        if not (hasattr(agent, "learn") and hasattr(agent, "predict")):
            raise TypeError(f"the factory must return an agent with learn and predict: {agent!r}")
        agent.learn(steps)
        seen = env.get_wrapper_attr("mdp").observations
        seen = seen.tolist() if self.observations == "discrete" else seen.copy()
        mistakes = [
            choice.mistake
            for choice in puzzle.choices
            if _usual_action(agent, seen[choice.state], puzzle.n_actions) % 2 != choice.right_parity
        ]
        return Attempt(mistakes, np.array(env.get_episode_rewards()))


def _usual_action(agent: Any, observation: Any, n_actions: int) -> int:
    takes_option = {"deterministic", "kwargs"} & inspect.signature(agent.predict).parameters.keys()
    options = {"deterministic": True} if takes_option else {}
    answers = (agent.predict(observation, **options) for _ in range(_VOTES))
    return statistics.mode(_action_in(answer, n_actions) for answer in answers)


def _action_in(answer: Any, n_actions: int) -> int:
    action = np.asarray(answer[0] if isinstance(answer, tuple) else answer)
    if action.size != 1 or action.item() not in range(n_actions):
        raise ValueError(f"predict must give an action from 0 to {n_actions - 1}, not {answer!r}")
    return int(action.item())
