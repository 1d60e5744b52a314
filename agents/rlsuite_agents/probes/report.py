"""What the probes found, and how it reads."""

import textwrap
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

Status = Literal["passed", "failed", "skipped", "inconclusive"]


def space_name(observations: str) -> str:
    return observations.title().replace("-", "")


class Finding(NamedTuple):
    probe: str
    question: str
    status: Status
    reason: str = ""  # what the agent did wrong, or why there is no verdict
    bug: str = ""  # only where the answers point to it
    fix: str = ""

    def __str__(self) -> str:
        status, odds = (
            ("FAILED", "Likely") if self.status == "failed" else (self.status, "Possible")
        )
        notes = [
            self.reason,
            *([f"{odds} bug: {self.bug}", f"Fix: {self.fix}"] if self.bug else []),
        ]
        lines = [" " * 16 + line for note in notes for line in textwrap.wrap(note, 84)]
        return "\n".join([f"  {status:<14}{self.probe:<15}{self.question}", *lines])


@dataclass(frozen=True)
class Report:
    """It is true if no probe failed. `report["discount"]` is that probe's `Finding`."""

    findings: tuple[Finding, ...]
    observations: str

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "failed"]

    def __bool__(self) -> bool:
        return not self.failures

    def __getitem__(self, probe: str) -> Finding:
        return {finding.probe: finding for finding in self.findings}[probe]

    def __repr__(self) -> str:
        counts = Counter(finding.status for finding in self.findings)
        summary = ", ".join(f"{count} {status}" for status, count in counts.items())
        heading = f"Probes on {space_name(self.observations)} observations: {summary}"
        return "\n".join([heading, *map(str, self.findings)])
