"""`tabulate`, and the quicker form of it that `exact` calls by itself."""

import copy
import math

import gymnasium as gym
from gymnasium import spaces

from gym_rlsuite import checks
from gym_rlsuite.env import FiniteEnv, KernelEnv
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.tabulation.cache import Entry, recall, remember
from gym_rlsuite.tabulation.calls import Caller
from gym_rlsuite.tabulation.env import TabulatedEnv
from gym_rlsuite.tabulation.errors import OverBudget, Refusal
from gym_rlsuite.tabulation.exploring import Explored, explore
from gym_rlsuite.tabulation.patches import LOCK, Sandbox
from gym_rlsuite.tabulation.renderer import Renderer
from gym_rlsuite.tabulation.renumbering import check_mask_numbering
from gym_rlsuite.tabulation.state import Findings
from gym_rlsuite.tabulation.table import Table
from gym_rlsuite.tabulation.workspace import Workspace
from gym_rlsuite.twins import inspect_env
from gym_rlsuite.wrappers import TerminatingTimeLimit

MAX_STATES = 1_000_000
UNASKED_CALLS = 60_000
"""How many calls of `reset` and `step` `exact` may make by itself: about two seconds' worth."""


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
    limit_of_states = checks.integer("max_states", max_states, 1)
    (graph, table, _), findings, workspace = _explored(env, limit_of_states, math.inf)
    renderer = Renderer(
        workspace.copy(Sandbox(None).generators), graph, table, findings.action_type
    )
    tabulated: gym.Env = TabulatedEnv(table, env, renderer)
    if (limit := _time_limit(table, workspace)) is None:
        return tabulated
    terminates = table.limit_terminates and limit == table.time_limit
    return (TerminatingTimeLimit if terminates else gym.wrappers.TimeLimit)(tabulated, limit)


def task_of(env: gym.Env) -> tuple[FiniteMDP, int | None, float]:
    """The MDP, the time limit, and the step that terminates every episode (or infinity).

    It raises a `ValueError` also where a small budget of calls is not enough.
    """
    (_, table, _), _, workspace = _explored(env, MAX_STATES, UNASKED_CALLS)
    terminal_step = table.time_limit if table.time_limit and table.limit_terminates else math.inf
    return table.mdp, _time_limit(table, workspace), terminal_step


def _time_limit(table: Table, workspace: Workspace) -> int | None:
    return min(filter(None, (table.time_limit, workspace.time_limit)), default=None)


def _explored(env: gym.Env, max_states: int, budget: float) -> tuple[Explored, Findings, Workspace]:
    refusal = f"{type(env.unwrapped).__name__} has no exact table"
    if not isinstance(env.action_space, spaces.Discrete):
        raise ValueError(f"{refusal}: a table needs Discrete actions, not {env.action_space}")
    if isinstance(env.unwrapped, KernelEnv) and not isinstance(env.unwrapped, FiniteEnv):
        raise ValueError(f"{refusal}: its rules are compiled code, which cannot be explored")
    try:
        workspace, space = Workspace(env), copy.deepcopy(env.observation_space)
        with LOCK, workspace.entered():
            entry = recall(workspace, max_states, budget < math.inf)
            entry = entry or _new_entry(workspace, space, max_states, budget)
    except Refusal as cause:
        raise ValueError(f"{refusal}: {cause}") from cause.__cause__
    except RecursionError:
        raise ValueError(f"{refusal}: its state is nested too deep to copy") from None
    if isinstance(entry.result, str):
        raise ValueError(f"{refusal}: {entry.result}")
    if entry.result.table.mdp.action_mask is not None:
        check_mask_numbering(env)
    return entry.result, entry.findings, workspace


def _new_entry(workspace: Workspace, space: spaces.Space, max_states: int, budget: float) -> Entry:
    findings = Findings(workspace.survey)
    caller = Caller(workspace, Sandbox(findings.chooser), findings, budget)
    try:
        return remember(caller, explore(caller, space, max_states))
    except OverBudget as cause:
        return remember(caller, str(cause))
