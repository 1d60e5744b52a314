"""Training someone's agent on a puzzle, and reading its answers from `predict`."""

from typing import Any, NamedTuple

import numpy as np

from rlsuite_agents.probes.agents import Factory, make_for_probe, usual_action
from rlsuite_agents.probes.puzzles import Observations, Puzzle

_BUDGETS = (1, 2, 4)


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
        agent = make_for_probe(self.factory, env, puzzle.gamma, seed)
        agent.learn(steps)
        seen = env.get_wrapper_attr("mdp").observations
        seen = seen.tolist() if self.observations == "discrete" else seen.copy()
        mistakes = [
            choice.mistake
            for choice in puzzle.choices
            if _action_of(agent, seen[choice.state], puzzle.n_actions) % 2 != choice.right_parity
        ]
        return Attempt(mistakes, np.array(env.get_episode_rewards()))


def _action_of(agent: Any, observation: Any, n_actions: int) -> int:
    action = np.asarray(usual_action(agent, observation))
    if action.size != 1 or action.item() not in range(n_actions):
        raise ValueError(f"predict must give an action from 0 to {n_actions - 1}, not {action}")
    return int(action.item())
