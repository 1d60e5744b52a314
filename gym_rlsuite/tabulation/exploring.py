"""Searching an env again and again, until nothing new is found out about its attributes."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from gymnasium import spaces
from tqdm import tqdm

from gym_rlsuite.tabulation.branches import Branch
from gym_rlsuite.tabulation.calls import Caller, Player, Result
from gym_rlsuite.tabulation.check import check
from gym_rlsuite.tabulation.constants import IsolatedThawer
from gym_rlsuite.tabulation.errors import OverBudget, Refusal, Restart
from gym_rlsuite.tabulation.graph import Graph, Search, refuse_history
from gym_rlsuite.tabulation.patches import Sandbox, global_states
from gym_rlsuite.tabulation.table import Table, table_from


class Explored(NamedTuple):
    graph: Graph
    table: Table
    first_reset: Branch[Result]


def explore(caller: Caller, space: spaces.Space, max_states: int) -> Explored:
    """Search, build the table and check it, or raise `Refusal`. The workspace must be entered."""
    workspace, findings = caller.workspace, caller.findings
    findings.changing += workspace.unset()
    title = f"Tabulating {type(workspace.layers[-1]).__name__}"
    with tqdm(desc=title, unit=" states", delay=3, mininterval=1, leave=False) as bar:
        search = _last_search(caller, max_states, _showing(bar))
    for carried in workspace.remove_class_attributes():
        refuse_history(carried)
    table = table_from(search, space)
    with (trial := Sandbox(None)).entered():
        workspace.fill(IsolatedThawer(workspace.kept, trial.generators, findings.call))
        try:
            check(search.graph, Player(workspace, findings), workspace.time_limit)
        except Exception as error:
            raise Refusal(f"a trial episode raises {error!r}") from error
    graph = dataclasses.replace(search.graph, snapshots=[], views={})
    return Explored(graph, table, search.first[0])


def _last_search(caller: Caller, max_states: int, progress: Callable[[int, int], None]) -> Search:
    with caller.sandbox.entered():
        before = global_states()
        while True:
            try:
                search = Search(caller, max_states, progress)
                search.run()
                caller.on_changed(caller.workspace.changed_unseen())
                break
            except OverBudget as error:
                advice = "gym_rlsuite.tabulate(env) goes further, as does the command's --tabulate"
                raise OverBudget(f"{error}{search.largest_part()}. {advice}") from None
            except Restart:
                pass
        if global_states()[: len(before)] != before:
            raise Refusal(
                "it draws from a global generator through torch, SciPy or the like, where the "
                "draws cannot be listed. Draw from self.np_random"
            )
    return search


def _showing(bar: tqdm) -> Callable[[int, int], None]:
    def show(done: int, known: int) -> None:
        bar.total = known
        bar.update(done - bar.n)

    return show
