"""The probes' MDPs. Each is deterministic, and asks for a few choices whose answers are known.

Every choice stands twice, with the actions swapped, so that no fixed action passes. One option is
mostly worth 0, so that the sign of the other's value decides, however far learning has come.
"""

import dataclasses
from collections.abc import Sequence
from typing import Literal, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor

from gym_rlsuite.exact import FiniteEnv, FiniteMDP

Observations = Literal["discrete", "box", "multi-discrete"]
"""In the order in which they are tried: a network would run on the last, but learn badly."""

_OVER = 0
"""The state that an ended episode shows. No episode goes on from it."""
TOO_LOW = "Given gamma 0.6, it would not pay 0.9 for 2 a step later, as if it were below 0.45."
LEDGE_REWARDS = (0.2, -1.0, -20.0, -20.0)


class Step(NamedTuple):
    reward: float
    to: int = _OVER
    ends: bool = False


class Choice(NamedTuple):
    state: int
    right_parity: int  # the right actions are the even ones, or the odd ones
    mistake: str


class Puzzle:
    """Episodes start in any state but those added with `is_start=False`."""

    def __init__(self, gamma: float = 0.9, n_actions: int = 2, time_limit: int | None = None):
        self.gamma, self.n_actions, self.time_limit = gamma, n_actions, time_limit
        self.choices: list[Choice] = []
        self._steps: list[Sequence[Step]] = []
        self._is_start: list[bool] = []
        self.add_state(Step(0.0), is_start=False)

    @property
    def next_state(self) -> int:
        return len(self._steps)

    def add_state(self, *steps: Step, is_start: bool = True) -> int:
        """The steps are dealt to the actions in turn."""
        self._steps.append(steps * (self.n_actions // len(steps)))
        self._is_start.append(is_start)
        return self.next_state - 1

    def add_choices(
        self,
        right: Step,
        wrong: Step,
        mistake: str,
        parities: Sequence[int] = (0, 1),
        is_start: bool = True,
    ) -> list[int]:
        first = self.next_state
        for parity in parities:
            steps = (wrong, right) if parity else (right, wrong)
            self.choices.append(Choice(self.add_state(*steps, is_start=is_start), parity, mistake))
        return list(range(first, self.next_state))

    def make_env(self, observations: Observations) -> Monitor:
        transitions = [
            [[(1.0, step.to, step.reward, step.ends or step.to == _OVER)] for step in steps]
            for steps in self._steps
        ]
        mdp = FiniteMDP.from_transitions(transitions, self._is_start / np.sum(self._is_start))
        if observations == "box":
            space = spaces.Box(0.0, 1.0, (mdp.n_states,), np.float32)
            one_hot = np.eye(mdp.n_states)
            mdp = dataclasses.replace(mdp, observations=one_hot, observation_space=space)
        elif observations == "multi-discrete":
            sizes = [mdp.n_states // 8 + 1, 2, 2, 2]  # four entries, as on a Racetrack
            digits = np.column_stack(np.unravel_index(np.arange(mdp.n_states), sizes))
            grid = spaces.MultiDiscrete(sizes)
            mdp = dataclasses.replace(mdp, observations=digits, observation_space=grid)
        env: gym.Env = FiniteEnv(mdp)
        return Monitor(gym.wrappers.TimeLimit(env, self.time_limit) if self.time_limit else env)


# Where a bug leaves the answers to chance, it takes many choices to rule luck out.
_MANY = (0, 1, 1, 0, 1, 0, 0, 1, 0, 1, 1, 0)
_TOOK_THE_LOSS = "It took a reward of -1 where the other action paid 0."


def bandits(parities: Sequence[int] = _MANY) -> Puzzle:
    """One step. A loss drives even a greedy agent to the other action."""
    puzzle = Puzzle()
    puzzle.add_choices(Step(0.0), Step(-1.0), _TOOK_THE_LOSS, parities)
    return puzzle


def bandits_with_one_answer() -> list[Puzzle]:
    return [bandits([parity] * len(_MANY)) for parity in (0, 1)]


def bandits_on_the_second_step() -> Puzzle:
    """No episode starts at a choice. The loss comes twice, so a shift of the rewards keeps one."""
    puzzle = Puzzle()
    loss = Step(-1.0, puzzle.add_state(Step(-1.0), is_start=False))
    mistake = "It learned where episodes start, but took a reward of -1 on their second step."
    for choice in puzzle.add_choices(Step(0.0), loss, mistake, _MANY, is_start=False):
        puzzle.add_state(Step(0.0, choice))
    return puzzle


def two_bandits_in_a_row() -> Puzzle:
    """What follows a choice does not depend on it, so a reward given to a neighbour is lost."""
    puzzle = Puzzle()
    lasts = puzzle.add_choices(Step(0.0), Step(-1.0), _TOOK_THE_LOSS, _MANY, is_start=False)
    for last, parity in zip(lasts, _MANY[::-1], strict=True):
        puzzle.add_choices(Step(0.0, last), Step(-1.0, last), _TOOK_THE_LOSS, [parity])
    return puzzle


def loss_in_mid_episode(delay: int) -> Puzzle:
    """The loss comes `delay` steps after the choice and one before the end, so it may be moved."""
    puzzle = Puzzle()

    def path(reward: float) -> Step:
        step = Step(0.0)
        for each in [reward, *[0.0] * delay]:
            step = Step(each, puzzle.add_state(step, is_start=False))
        return step

    puzzle.add_choices(path(0.0), path(-1.0), "It walked into a reward of -1.", _MANY[:8])
    return puzzle


def false_promise() -> Puzzle:
    """Quitting costs, but its last observation is that of a state that pays.

    It is also the sooner way to the next episode, for an agent whose returns run on into that.
    """
    puzzle = Puzzle(gamma=0.5)
    rich = puzzle.next_state
    for _ in range(2):  # as often a start as the choices are
        puzzle.add_state(Step(3.0, rich, ends=True))
    last = puzzle.add_state(Step(0.0), is_start=False)
    stroll = puzzle.add_state(Step(0.0, last), is_start=False)
    mistake = "It paid 0.3 to end the episode on an observation that pays in other episodes."
    puzzle.add_choices(Step(0.0, stroll), Step(-0.3, rich, ends=True), mistake)
    return puzzle


def good_and_better() -> Puzzle:
    """Whichever action is tried first looks better than the untried one."""
    puzzle = Puzzle()
    puzzle.add_choices(Step(1.0), Step(0.5), "It kept to a reward of 0.5 beside one of 1.", _MANY)
    return puzzle


def investments() -> Puzzle:
    """Pay now for 2 on the next step, at two prices that hold the discount between them."""
    puzzle = Puzzle(gamma=0.6)
    payout = puzzle.add_state(Step(2.0))
    too_high = "Given gamma 0.6, it paid 1.5 for 2 a step later, as if gamma were above 0.75."
    puzzle.add_choices(Step(0.0), Step(-1.5, payout), too_high)
    puzzle.add_choices(Step(-0.9, payout), Step(0.0), TOO_LOW)
    return puzzle


def prize_and_trap(time_limit: int | None) -> Puzzle:
    """With a limit of 1, only other episodes, which start there, show what the two are worth."""
    puzzle = Puzzle(time_limit=time_limit)
    prize, trap = puzzle.add_state(Step(1.0)), puzzle.add_state(Step(-1.0))
    mistake = "It ignored the value of the state in which the time limit cut the episode."
    puzzle.add_choices(Step(-0.3, prize), Step(0.3, trap), mistake)
    return puzzle


def ledge(off_policy: bool, rewards: Sequence[float] = LEDGE_REWARDS) -> Puzzle:
    """The cliff in small: the ledge is worth its best action's gain, or exploration's losses."""
    puzzle = Puzzle(n_actions=len(LEDGE_REWARDS))
    risky, safe = Step(0.0, puzzle.add_state(*map(Step, rewards))), Step(0.0)
    if off_policy:
        puzzle.add_choices(risky, safe, "It shunned a state in which only exploring loses.")
    else:
        puzzle.add_choices(safe, risky, "It sought a state in which its own exploring loses.")
    return puzzle
