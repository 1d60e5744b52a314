"""Remembering the last few envs' tables, for as long as their code and constants stay the same."""

import math
from collections import deque
from typing import Any, NamedTuple

from gym_rlsuite.tabulation.calls import Caller
from gym_rlsuite.tabulation.errors import Failure, Interruption
from gym_rlsuite.tabulation.exploring import Explored
from gym_rlsuite.tabulation.patches import Sandbox
from gym_rlsuite.tabulation.state import Findings
from gym_rlsuite.tabulation.workspace import Workspace


class Entry(NamedTuple):
    code: object
    constants: dict[str, Any]
    findings: Findings
    result: Explored | str
    """The table, or a message if the budget was not enough."""


_ENTRIES: deque[Entry] = deque(maxlen=8)


def remember(caller: Caller, result: Explored | str) -> Entry:
    entry = Entry(_code_of(caller.workspace), caller.workspace.frozen, caller.findings, result)
    if not caller.sandbox.reads_files:
        _ENTRIES.appendleft(entry)
    return entry


def recall(workspace: Workspace, max_states: int, has_budget: bool) -> Entry | None:
    for entry in list(_ENTRIES):
        if entry.code != _code_of(workspace):
            continue
        if entry.constants != workspace.freeze(entry.findings.changing)[0]:
            continue
        if isinstance(entry.result, str):
            if has_budget:
                return entry
        elif len(entry.result.graph.view) <= max_states:
            if _resets_alike(workspace, entry.findings, entry.result):
                return entry
            _forget(entry)  # its findings may have changed
    return None


def _forget(entry: Entry) -> None:
    del _ENTRIES[[each is entry for each in _ENTRIES].index(True)]


def _code_of(workspace: Workspace) -> object:
    return [*map(type, workspace.layers)], workspace.survey.members, workspace.time_limit


def _resets_alike(workspace: Workspace, findings: Findings, explored: Explored) -> bool:
    """The cache ignores changing attributes, but a user's edit of one may outlast a reset."""
    with (sandbox := Sandbox(findings.chooser)).entered():
        caller, first = Caller(workspace, sandbox, findings, math.inf), explored.first_reset
        try:
            return caller.run(caller.begin(), None, first.script) == first.result
        except (Interruption, Failure):
            return False
