"""Each probe: its puzzle, the bug that a wrong answer points to, and the fix."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rlsuite_agents.probes import puzzles
from rlsuite_agents.probes.puzzles import Puzzle
from rlsuite_agents.probes.report import Status
from rlsuite_agents.probes.training import Trainer

Ruling = tuple[Status, str] | None
"""A verdict and its reason, which overrule the puzzle's answers."""
_PATIENCE = 16


class Probe(NamedTuple):
    name: str
    question: str
    bug: str
    fix: str
    puzzle: Puzzle
    least_wrong: float  # the least share of wrong answers that the bug causes
    controls: Sequence[Puzzle] = ()  # alike but for the bug: failing these too proves nothing
    needs: Sequence[str] = ()  # probes whose bugs would spoil this one's answer
    overrule: Callable[[Trainer, Puzzle], Ruling] = lambda trainer, puzzle: None


def _goes_on_exploring(trainer: Trainer, _: Puzzle) -> Ruling:
    """It still took known losses late in training. So a slow learner is not called greedy."""
    mistakes, returns = trainer.attempts(_BANDITS)[-1]
    return ("passed", "") if not mistakes and np.count_nonzero(_lately(returns)) >= 3 else None


def _looks_ahead_in_the_end(trainer: Trainer, puzzle: Puzzle) -> Ruling:
    """Until its target network is first updated, a DQN acts as if gamma were 0."""
    if puzzles.TOO_LOW not in trainer.attempts(puzzle)[-1].mistakes:
        return None
    if trainer.attempt(puzzle, _PATIENCE * trainer.steps, trainer.seed).mistakes:
        return None
    return "passed", f"It took {_PATIENCE} times the steps. Is a target network seldom updated?"


def _both_targets_agree(trainer: Trainer, puzzle: Puzzle, off_policy: bool) -> Ruling:
    """Going to the ledge is right under either target, unless exploring there really loses."""
    mistakes, returns = trainer.attempts(puzzle)[-1]
    on_ledge = _lately(returns[returns != 0])
    shuns_it = bool(mistakes) == off_policy
    if shuns_it or (len(on_ledge) and on_ledge.mean() < -max(puzzles.LEDGE_REWARDS) / 2):
        return None
    return "skipped", "It explores too little by the end for the two kinds of target to differ."


def _lately(returns: np.ndarray) -> np.ndarray:
    return returns[len(returns) * 3 // 4 :]


_BANDITS = puzzles.bandits()
NEXT_STATE = Probe(
    "next-state",
    "Learns beyond the first step of an episode",
    "It does not move on to the next state.",
    "End each step with `state = next_state`, so that the next action and the next update use the "
    "new observation. Check too that an episode is played to its end.",
    puzzles.bandits_on_the_second_step(),
    least_wrong=0.25,
    controls=[_BANDITS],
)
REWARD_TIMING = Probe(
    "reward-timing",
    "Credits each reward to the action that earned it",
    "Rewards are shifted by a step.",
    "Store each action with the reward that its own env.step() returned, not the previous or the "
    "next one. Look for an index that is off by one.",
    puzzles.two_bandits_in_a_row(),
    least_wrong=0.1,
    # A target of the wrong sign passes one of these, as two minus signs cancel.
    controls=[puzzles.loss_in_mid_episode(delay) for delay in (1, 2)],
    needs=["next-state"],
)
OBSERVATION = Probe(
    "observation",
    "Acts on what it observes",
    "It ignores the observation.",
    "Make sure that the current observation reaches the table or network in both learn() and "
    "predict(), with all of its entries.",
    _BANDITS,
    least_wrong=0.25,
    controls=puzzles.bandits_with_one_answer(),
    needs=["next-state", "reward-timing"],
)
LEARNING = Probe(
    "learning",
    "Learns anything at all",
    "It does not learn.",
    "Check the sign and size of the update, that predict() reads what learn() wrote and takes "
    "the best action, that the state is taken from each env.reset(), and that learning starts "
    "early enough. A slow learner needs more `steps`.",
    _BANDITS,
    least_wrong=0.0,
)
_BASICS = ("next-state", "reward-timing", "observation")
TERMINATION = Probe(
    "termination",
    "Expects nothing after the end",
    "It bootstraps through a terminal state.",
    "When `terminated` is true the target is the reward alone: "
    "reward + gamma * (1 - terminated) * next_value.",
    puzzles.false_promise(),
    least_wrong=0.75,
    needs=_BASICS,
)
EXPLORATION = Probe(
    "exploration",
    "Tries other actions",
    "It never explores, or stops too soon.",
    "While learning, take a random action with probability epsilon, or sample from the policy. "
    "Check that epsilon does not start at 0 or fall to it at once.",
    puzzles.good_and_better(),
    least_wrong=0.25,
    needs=(*_BASICS, "termination"),
    overrule=_goes_on_exploring,
)
_GROUNDWORK = (*EXPLORATION.needs, "exploration")
DISCOUNT = Probe(
    "discount",
    "Discounts by the gamma that it is given",
    "The discount is missing or wrong, or another part of the update is.",
    "Compare with Q[s, a] += rate * (reward + gamma * Q[next_s].max() - Q[s, a]). Look for a gamma "
    "that is left out, used twice or not the factory's, `argmax` for `max`, `Q[s]` for "
    "`Q[next_s]`, and a missing `- Q[s, a]`. A target network that is seldom updated looks like "
    "too low a gamma.",
    puzzles.investments(),
    least_wrong=0.5,
    needs=_GROUNDWORK,
    overrule=_looks_ahead_in_the_end,
)
_LOOKING_AHEAD = puzzles.prize_and_trap(time_limit=None)
TIME_LIMIT = Probe(
    "time-limit",
    "Looks past a time limit",
    "It takes a time limit for an ending.",
    "When only `truncated` is true, still bootstrap, from the episode's last observation and not "
    "from the next reset. `terminated or truncated` is for resetting, not for the target.",
    puzzles.prize_and_trap(time_limit=1),
    least_wrong=0.75,
    controls=[_LOOKING_AHEAD],
    needs=(*_GROUNDWORK, "discount"),
)
ON_POLICY = Probe(
    "target",
    "Values the policy that it follows (on-policy)",
    "There is a max in an on-policy target.",
    "Bootstrap from the action that is really taken next, or from its expectation under the "
    "exploring policy. With a max it is Q-learning.",
    puzzles.ledge(off_policy=False),
    least_wrong=1.0,  # SARSA's values are noisy, and Q-learning's are not
    controls=[_LOOKING_AHEAD],
    needs=(*_GROUNDWORK, "discount"),
    overrule=partial(_both_targets_agree, off_policy=False),
)
OFF_POLICY = ON_POLICY._replace(
    question="Values the greedy policy (off-policy)",
    bug="The max is missing from an off-policy target.",
    fix="Bootstrap from the best next action, not from the one that exploration picks, which is "
    "SARSA. Uncorrected n-step returns have the same effect.",
    puzzle=puzzles.ledge(off_policy=True),
    least_wrong=0.75,
    controls=[_LOOKING_AHEAD, puzzles.ledge(off_policy=True, rewards=puzzles.LEDGE_REWARDS[:1])],
    overrule=partial(_both_targets_agree, off_policy=True),
)
EITHER_POLICY = ON_POLICY._replace(question="Values the policy that it should")


def probes_for(off_policy: bool | None) -> list[Probe]:
    """In the order in which they run, after `LEARNING`."""
    target = {None: EITHER_POLICY, False: ON_POLICY, True: OFF_POLICY}[off_policy]
    return [
        NEXT_STATE,
        REWARD_TIMING,
        OBSERVATION,
        TERMINATION,
        EXPLORATION,
        DISCOUNT,
        TIME_LIMIT,
        target,
    ]
