"""Drawing a table as its env would, by replaying the table's steps on a copy of the env."""

import bisect
import contextlib
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np

from gym_rlsuite.dynamics import NO_OUTCOME
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.tabulation.branches import Chooser, Script
from gym_rlsuite.tabulation.errors import Refusal
from gym_rlsuite.tabulation.graph import GOES_ON, Graph
from gym_rlsuite.tabulation.patches import LOCK, Sandbox
from gym_rlsuite.tabulation.places import Place
from gym_rlsuite.tabulation.snapshots import Thawer
from gym_rlsuite.tabulation.table import Table
from gym_rlsuite.tabulation.unread import Call
from gym_rlsuite.tabulation.workspace import Workspace


class Renderer:
    """Replays steps by their scripts of draws, on `env`: a copy that nothing else uses."""

    def __init__(self, env: Any, graph: Graph, table: Table, action_type: type) -> None:
        self._copy, self._graph, self._action_type = env, graph, action_type
        self._state_of, self._next_state = table.state_of_node, table.next_state_in_graph
        self._first_action = table.mdp.first_action
        self._workspace: Workspace | None = None
        self._node: int | None = None
        self._shown: tuple[int, int, int, str | None] | None = None

    def render(self, mdp: FiniteMDP, state: int, outcome: int, steps: int, mode: str | None) -> Any:
        """The env's picture of `state`, to which `outcome` has led after so many steps."""
        shown, self._shown = self._shown, (state, outcome, steps, mode)
        if shown == self._shown:
            moves = []
        elif outcome == NO_OUTCOME:
            moves = self._way_to(state)
        else:
            moves = self._moves(*mdp.pair_of(outcome), state, mdp.reward[outcome])
        with self._entered() as env:
            try:
                for count, (action, script) in enumerate(moves, 1):
                    # A window shows each step by itself, and is to show only the last.
                    is_shown = count == len(moves) or mode != "human"
                    env.unwrapped.render_mode = mode if is_shown else None
                    self._play(env, action, script)
                return None if mode == "human" else env.render()
            except Refusal as error:
                raise ValueError(f"The table cannot be drawn by its env, because {error}") from None

    @contextlib.contextmanager
    def _entered(self) -> Iterator[Any]:
        """The copy, with its own values in the globals that it shares with the user's env."""
        with LOCK:
            is_new = self._workspace is None
            workspace = self._workspace = self._workspace or Workspace(self._original())
            with workspace.entered():
                if is_new:
                    self._sandbox = Sandbox(Chooser(Call()))
                    workspace.fill(Thawer(workspace.kept, self._sandbox.generators))
                for place, value in () if is_new else self._outside:
                    place.write(value)
                try:
                    yield workspace.env
                finally:
                    self._outside: list[tuple[Place, Any]] = workspace.outside_values()

    def _moves(
        self, before: int, action: int, after: int, reward: float
    ) -> list[tuple[int | None, Script]]:
        graph = self._graph
        is_there = self._node is not None and self._state_of[self._node] == before
        moves = [] if is_there else self._way_to(before)
        assert self._node is not None
        for each in graph.outcomes(self._node, action):
            if (self._next_state[each], graph.reward[each]) == (after, reward):
                self._node = graph.target[each] if graph.kind[each] == GOES_ON else None
                return [*moves, (action, graph.scripts[each])]
        return moves

    def _way_to(self, state: int) -> list[tuple[int | None, Script]]:
        """The moves that lead from a reset to `state`, which may be a terminal one."""
        graph, nodes = self._graph, np.flatnonzero(self._state_of == state)
        self._node = node = int(nodes[0]) if len(nodes) else None
        outcome = int(np.argmax(self._next_state == state)) if node is None else graph.parent[node]
        moves: list[tuple[int | None, Script]] = []
        while outcome >= 0:
            node, action = divmod(bisect.bisect(graph.offsets, outcome) - 1, graph.n_actions)
            moves.append((action, graph.scripts[outcome]))
            outcome = graph.parent[node]
        script = next(script for first, _, script in graph.starts if first == node)
        return [(None, script), *reversed(moves)]

    def _play(self, env: Any, action: int | None, script: Script) -> None:
        assert self._sandbox.chooser is not None
        self._sandbox.chooser.begin(script)
        self._sandbox.seeded.clear()
        with self._sandbox.entered():
            if action is None:
                env.reset()
            else:
                env.step(self._action_type(action + self._first_action))

    def _original(self) -> Any:
        if isinstance(self._copy, str):
            raise ValueError(f"This copy of the table cannot draw its env: {self._copy}")
        return cloudpickle.loads(self._copy) if isinstance(self._copy, bytes) else self._copy

    def close(self) -> None:
        if self._workspace is not None:
            with self._entered() as env:
                env.close()
            self._workspace = self._node = self._shown = None

    def __getstate__(self) -> dict[str, Any]:
        """A worker needs no pictures, so an env that cannot be pickled stops only those."""
        try:
            copy = (
                self._copy if isinstance(self._copy, str | bytes) else cloudpickle.dumps(self._copy)
            )
        except Exception as error:
            copy = str(error)
        return (
            vars(self)
            | dict.fromkeys(("_workspace", "_outside", "_sandbox", "_node", "_shown"))
            | {"_copy": copy}
        )
