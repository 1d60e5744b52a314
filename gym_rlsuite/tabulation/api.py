"""Exploring an env until nothing new is found out about it, and remembering the result."""

import copy
import dataclasses
import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium import spaces
from tqdm import tqdm

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv, KernelEnv
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.tabulation.branches import Failure
from gym_rlsuite.tabulation.calls import Caller, OverBudget, Player
from gym_rlsuite.tabulation.check import check
from gym_rlsuite.tabulation.constants import IsolatedThawer
from gym_rlsuite.tabulation.env import TabulatedEnv
from gym_rlsuite.tabulation.graph import Graph, Search, refuse_history
from gym_rlsuite.tabulation.patches import Sandbox, global_states
from gym_rlsuite.tabulation.puppet import Puppet
from gym_rlsuite.tabulation.state import Findings
from gym_rlsuite.tabulation.table import Table, table_from
from gym_rlsuite.tabulation.unread import Interruption
from gym_rlsuite.tabulation.workspace import Workspace
from gym_rlsuite.twins import inspect_env
from gym_rlsuite.wrappers import TerminatingTimeLimit

MAX_STATES = 1_000_000
UNASKED_CALLS = 60_000
"""The budget where nobody has called `tabulate`: about two seconds."""


def tabulate(env: gym.Env | str, max_states: int = MAX_STATES) -> gym.Env:
    """The same env as an exact table, on which the agents train compiled.

    It has the spaces, action masks, time limit and pictures of `env`, whose wrappers are part of
    the table. `reset` and `step` are run on a copy down every branch of their random draws, so
    nothing is estimated. Where that cannot be done, a `ValueError` gives the cause and the line.
    """
    env = gym.make(env) if isinstance(env, str) else env
    if not isinstance(env, gym.Env):
        raise ValueError(f"tabulate takes one Gymnasium env or its id, not {env!r}")
    known = inspect_env(env).sub_envs
    if known and isinstance(known[0].twin.env, FiniteEnv):
        return env
    found, workspace = _explored(env, checks.integer("max_states", max_states, 1), math.inf)
    assert found.table is not None
    assert found.graph is not None
    table, twin = found.table, workspace.copy(Sandbox(None).generators)
    puppet = Puppet(twin, found.graph, table, found.findings.action_type)
    tabulated: gym.Env = TabulatedEnv(table, env, puppet)
    if (limit := _time_limit(table, workspace)) is None:
        return tabulated
    terminates = table.limit_terminates and limit == table.time_limit
    return (TerminatingTimeLimit if terminates else gym.wrappers.TimeLimit)(tabulated, limit)


def task_of(env: gym.Env) -> tuple[FiniteMDP, int | None, float]:
    """The table of `env`, if a small budget of calls finds it, and its time limit.

    Last comes the step at which every episode is terminated, if there is one.
    """
    found, workspace = _explored(env, MAX_STATES, UNASKED_CALLS)
    table = found.table
    assert table is not None
    terminal_step = table.time_limit if table.time_limit and table.limit_terminates else math.inf
    return table.mdp, _time_limit(table, workspace), terminal_step


def _time_limit(table: Table, workspace: Workspace) -> int | None:
    return min(filter(None, (table.time_limit, workspace.time_limit)), default=None)


class _Found(NamedTuple):
    constants: Any
    """All that the table rests on, besides the attributes that a reset sets."""
    findings: Findings
    first: Any
    """One branch of the first reset."""
    graph: Graph | None
    table: Table | None
    over_budget: str = ""


_RECENT: deque[_Found] = deque(maxlen=8)


def _explored(env: gym.Env, max_states: int, budget: float) -> tuple[_Found, Workspace]:
    name = type(env.unwrapped).__name__
    try:
        if not isinstance(env.action_space, spaces.Discrete):
            raise Interruption(f"a table needs Discrete actions, not {env.action_space}")
        if isinstance(env.unwrapped, KernelEnv) and not isinstance(env.unwrapped, FiniteEnv):
            raise Interruption("its rules are compiled, and are no table")
        workspace, space = Workspace(env), copy.deepcopy(env.observation_space)
        with workspace.entered():
            found = _recalled(workspace, max_states, budget) or _explore(
                workspace, space, max_states, budget
            )
        if found.over_budget:
            raise Interruption(found.over_budget)
    except Interruption as refusal:
        raise ValueError(f"{name} has no exact table: {refusal}") from refusal.__cause__
    except RecursionError:
        raise ValueError(
            f"{name} has no exact table: its state is nested too deep to copy"
        ) from None
    return found, workspace


def _explore(workspace: Workspace, space: spaces.Space, max_states: int, budget: float) -> _Found:
    findings = Findings(workspace.survey)
    findings.changing += workspace.unset()
    sandbox = Sandbox(findings.chooser)
    caller, search = Caller(workspace, sandbox, findings, budget), None
    title = f"Tabulating {type(workspace.layers[-1]).__name__}"
    with (
        tqdm(desc=title, unit=" states", delay=3, mininterval=1, leave=False) as bar,
        sandbox.entered(),
    ):
        before = global_states()
        while True:
            try:
                search = Search(caller, max_states, _showing(bar))
                graph = search.run()
                caller.on_changed(workspace.changed_unseen())
                break
            except OverBudget:
                sentences = (
                    f"{budget:,.0f} calls did not reach all its states and outcomes",
                    search and search.largest_part(),
                    "gym_rlsuite.tabulate(env) goes further",
                )
                cause = ". ".join(filter(None, sentences))
                return _remembered(
                    workspace, sandbox, _Found(None, findings, None, None, None, cause)
                )
            except Interruption as interruption:
                if interruption.args:
                    raise
        if any(map(lambda old, new: old != new, before, global_states())):
            raise Interruption(
                "it draws from a global generator through torch, SciPy or the like, where the "
                "draws cannot be listed. Draw from self.np_random"
            )
    for carried in workspace.remove_class_attributes():
        refuse_history(carried)
    table = table_from(search, space, caller.player.first_action)
    with (trial := Sandbox(None)).entered():
        findings.call.begin()
        workspace.fill(IsolatedThawer(workspace.kept, trial.generators, findings.call))
        try:
            check(graph, Player(workspace, findings), workspace.time_limit)
        except Exception as error:
            raise Interruption(f"a trial episode raises {error!r}") from error
    graph = dataclasses.replace(graph, snapshots=[], views={})
    return _remembered(workspace, sandbox, _Found(None, findings, search.first[0], graph, table))


def _showing(bar: tqdm) -> Callable[[int, int], None]:
    def show(done: int, known: int) -> None:
        bar.total = known
        bar.update(done - bar.n)

    return show


def _remembered(workspace: Workspace, sandbox: Sandbox, found: _Found) -> _Found:
    found = found._replace(constants=(_code_of(workspace), workspace.frozen))
    if not sandbox.reads_files:
        _RECENT.appendleft(found)
    return found


def _code_of(workspace: Workspace) -> Any:
    return [*map(type, workspace.layers)], workspace.survey.members, workspace.time_limit


def _recalled(workspace: Workspace, max_states: int, budget: float) -> _Found | None:
    """An earlier result for an env with the same code and constants, and whose reset agrees."""
    for found in list(_RECENT):
        findings, (code, constants) = found.findings, found.constants
        if code != _code_of(workspace) or constants != workspace.freeze(findings.changing)[0]:
            continue
        if found.graph is None:
            if budget < math.inf:
                return found
        elif len(found.graph.view) <= max_states:
            with (sandbox := Sandbox(findings.chooser)).entered():
                caller = Caller(workspace, sandbox, findings, math.inf)
                try:
                    if caller.run(caller.begin(), None, found.first.script) == found.first.result:
                        return found
                except (Interruption, Failure):
                    _RECENT.remove(found)  # its findings may have changed
    return None
