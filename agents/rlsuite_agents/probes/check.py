"""`check_agent`: which probes run, and what their answers prove."""

import statistics
import traceback
from collections.abc import Collection, Mapping
from typing import Literal, get_args

from gym_rlsuite import checks
from rlsuite_agents.probes.agents import Factory
from rlsuite_agents.probes.catalogue import (
    EITHER_POLICY,
    LEARNING,
    OBSERVATION,
    REWARD_TIMING,
    Probe,
    probes_for,
)
from rlsuite_agents.probes.puzzles import Observations
from rlsuite_agents.probes.report import Finding, Report, Status, space_name
from rlsuite_agents.probes.training import Trainer

STEPS = 2_000


class AgentCheckError(AssertionError):
    """A probe failed. The message is the whole report."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def check_agent(
    factory: Factory,
    *,
    off_policy: bool | None = None,
    observations: Observations | Literal["auto"] = "auto",
    steps: int = STEPS,
    seed: int = 0,
    skip: Collection[str] = (),
) -> Report:
    """Test an agent on tiny MDPs. Print the report, or raise it as an `AgentCheckError`.

    :param factory: `factory(env, gamma, seed)` gives a new agent with `learn(steps)` and
        `predict(observation)`, which returns an action, or a pair as in SB3. The class of an SB3
        algorithm, such as a `TabularAgent` of your own, serves as it is.
    :param off_policy: True if its target should take a max, as Q-learning's does, and False if it
        should follow the exploring policy, as SARSA's does. None skips that probe.
    :param observations: "discrete" for integers, "box" for one-hot vectors, or "multi-discrete"
        for four integers. "auto" takes the first with which the agent runs and learns.
    :param steps: of training on each probe. A wrong answer is tried again with 2 and 4 times that.
    :param skip: the names of probes to leave out.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line, and the report
    report = run_probes(factory, off_policy, observations, steps, seed, skip)
    if not report:
        raise AgentCheckError(report)
    print(report)
    return report


def run_probes(
    factory: Factory,
    off_policy: bool | None = None,
    observations: Observations | Literal["auto"] = "auto",
    steps: int = STEPS,
    seed: int = 0,
    skip: Collection[str] = (),
) -> Report:
    """The report of `check_agent`, neither printed nor raised."""
    probes = probes_for(checks.choice("off_policy", off_policy, [None, True, False]))
    names = [probe.name for probe in probes]
    left_out = [skip] if isinstance(skip, str) else skip
    skip = [checks.choice("probe", each, names) for each in left_out]
    steps, seed = checks.integer("steps", steps, 1), checks.integer("seed", seed, 0, 2**30)
    kinds = get_args(Observations)
    if checks.choice("observations", observations, ["auto", *kinds]) != "auto":
        kinds = (observations,)
    trainer = _suitable([Trainer(factory, kind, steps, seed) for kind in kinds])
    findings = {LEARNING.name: _learning(trainer)}
    for probe in probes:
        why_not = "Left out on request." if probe.name in skip else _why_not(probe, findings)
        finding = _finding(probe, "skipped", why_not) if why_not else _judge(probe, trainer)
        findings[probe.name] = finding
    return Report(tuple(findings.values()), trainer.observations)


def _suitable(trainers: list[Trainer]) -> Trainer:
    """The first with which the agent learns, or else the first with which it runs."""
    running, errors = [], {}
    for trainer in trainers:
        try:
            if trainer.solves(LEARNING.puzzle):
                return trainer
            running.append(trainer)
        except Exception as error:  # an agent can object to a space in any way
            errors[trainer.observations] = error
    if running:
        return running[0]
    causes = "".join(
        f"\n  With {space_name(kind)} observations: {_described(error)}"
        for kind, error in errors.items()
    )
    raise ValueError(
        "factory(env, gamma, seed), learn(steps) or predict(observation) raised an error. "
        "The probes' spaces vary in size, so take the sizes from env." + causes
    ) from ExceptionGroup("The agent's errors", list(errors.values()))


def _described(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"


def _learning(trainer: Trainer) -> Finding:
    """An agent that fails the plainest puzzle may yet learn those that forgive one bug each."""
    forgiving = ([LEARNING.puzzle], OBSERVATION.controls, REWARD_TIMING.controls)
    if any(trainer.solves(*puzzles) for puzzles in forgiving):
        return _finding(LEARNING, "passed")
    return _judge(LEARNING, trainer)


def _why_not(probe: Probe, findings: Mapping[str, Finding]) -> str | None:
    if probe is EITHER_POLICY:
        return "Say whether the agent is off-policy or on-policy to run it."
    for name in (LEARNING.name, *probe.needs):
        if findings[name].bug:
            return f"What {name} found would spoil its answer."
    return None


def _judge(probe: Probe, trainer: Trainer) -> Finding:
    if ruling := probe.overrule(trainer, probe.puzzle):
        return _finding(probe, *ruling)
    attempts = trainer.attempts(probe.puzzle)
    if not attempts[-1].mistakes:
        return _finding(probe, "passed")
    if not trainer.solves(*probe.controls):
        reason = "It also failed a control in which this bug plays no part."
        return _finding(probe, "inconclusive", reason)
    wrong = statistics.fmean(len(attempt.mistakes) for attempt in attempts[-2:])
    if wrong < probe.least_wrong * len(probe.puzzle.choices):
        reason = "Its answers were mixed. Try more steps, or settings that learn faster."
        return Finding(probe.name, probe.question, "inconclusive", reason, probe.bug, probe.fix)
    seen = " ".join(dict.fromkeys(attempts[-1].mistakes))
    return Finding(probe.name, probe.question, "failed", seen, probe.bug, probe.fix)


def _finding(probe: Probe, status: Status, reason: str = "") -> Finding:
    return Finding(probe.name, probe.question, status, reason)
