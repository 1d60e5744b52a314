"""The Q-table: as an SB3 policy, and as the kernels see it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.exact import FiniteMDP, model_of
from gym_rlsuite.jit import kernel_methods
from gym_rlsuite.rows import ListedRows, RowIndex, is_numbered, needs_finite
from gym_rlsuite.stock import replaced_method
from gym_rlsuite.twins import Twin, inspect_env
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.files.allowed import storable_class
from rlsuite_agents.loops.masks import ActionMasks
from rlsuite_agents.td.exploration import larger
from rlsuite_agents.td.policy import MOST_WEIGHTS, ValuePolicy

Index = RowIndex | ListedRows


@kernel_methods
class Table(NamedTuple):
    """`Values` whose observations are row numbers."""

    weights: np.ndarray
    visits: np.ndarray
    masked: np.ndarray
    rows: np.ndarray  # by slot
    visit_scale: float  # 0 where the step size does not fall with visits

    def remember(self, slot: int, row: int, mask: np.ndarray | None) -> bool:
        self.rows[slot] = row
        if mask is not None:
            for action in range(len(mask)):
                self.masked[row, action] = not mask[action]
        return True

    def at(self, slot: int) -> np.ndarray:
        return self.weights[self.rows[slot]]

    def best(self, row: int) -> float:
        best = -np.inf
        for action in range(self.weights.shape[1]):
            best = larger(best, -np.inf if self.masked[row, action] else self.weights[row, action])
        return best

    def n_active(self, slot: int) -> int:
        return 1

    def feature(self, slot: int, k: int) -> tuple[int, float]:
        return self.rows[slot], 1.0

    def visit(self, slot: int, action: int) -> float:
        self.visits[self.rows[slot], action] += 1
        return 1.0

    def step_size(self, row: int, action: int) -> float:
        if self.visit_scale == 0:
            return 1.0
        return self.visit_scale / (self.visit_scale - 1 + self.visits[row, action])


@storable_class
class TabularPolicy(ValuePolicy):
    """Action values by row, how often each was updated, and the action masks seen so far.

    :param observations: for a `Box` or a `Dict`, all that occur, in order.
    """

    _view: tuple[Any, int, Any] = None, 0, None

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        initial_q: float = 0.0,
        observations: np.ndarray | None = None,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.index = (
            RowIndex(observation_space)
            if observations is None
            else ListedRows(observations, observation_space)
        )
        shape = (self.index.n_rows, int(action_space.n))
        if shape[0] * shape[1] > MOST_WEIGHTS:
            raise ValueError(
                f"A table of {shape[0]:,} states x {shape[1]} actions is over the limit of "
                f'{MOST_WEIGHTS:,} entries. Use "LinearPolicy" (LinearQLearning) or "MlpPolicy" '
                "(PERDoubleDQN)."
            )
        q_table = self.add_array("weights", shape)
        if initial_q:
            q_table[:] = initial_q
        self.add_array("visits", shape, np.int64)
        self.add_array("masked", shape, np.bool_)

    @property
    def q_table(self) -> np.ndarray:
        """A rule in Python asks for it several times a step, and torch is slow to make a view."""
        tensor = self._buffers["weights"]
        known, address, view = self._view
        if known is not tensor or address != tensor.data_ptr():
            view = self.array("weights")
            vars(self)["_view"] = tensor, tensor.data_ptr(), view  # type: ignore[union-attr]
        return view

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_view": TabularPolicy._view}

    def action_values(self, observations: np.ndarray) -> np.ndarray:
        if len(observations) == 1:  # NumPy's batched indexing has a high fixed cost
            return self._values_by_row([self.index.row(observations[0])])
        return self._values_by_row(self.index.rows(observations))

    def fingerprint(self, observation: Any) -> Any:
        if not isinstance(observation, np.ndarray) or len(observation) > 1:
            return super().fingerprint(observation)
        row = self.index.row(observation.item() if observation.ndim == 1 else observation[0])
        return row, self.q_table[row].tolist()

    def greedy_actions(self, rows: np.ndarray) -> np.ndarray:
        """The first best action in each row, counted from 0."""
        if replaced_method(self, ["predict", "batch_values", "action_values"]):
            return self.predict(self.index.observations(rows))[0] - self.action_space.start
        return self._values_by_row(rows).argmax(axis=1)

    def _values_by_row(self, rows: Any) -> np.ndarray:
        q = self.q_table.take(rows, axis=0)
        q[self.array("masked").take(rows, axis=0)] = -np.inf
        return q

    def encoder(self) -> Callable[[Any], int]:
        return self.index.row

    def values(self, memory: Memory, n_slots: int) -> Table:
        rows = memory.slots("rows", (n_slots,), np.uint32)
        return Table(self.q_table, self.array("visits"), self.array("masked"), rows, 0.0)

    def observing(self, twin: Twin) -> Dynamics | str:
        return observing_rows(twin, self.index)

    def learn_masks(self, env: VecEnv) -> None:
        """So that `predict` gives allowed actions in states that training never meets."""
        if "action_mask" in env.unwrapped.reset_infos[0]:
            for sub_env in inspect_env(env).sub_envs[:1]:
                if (mdp := sub_env.twin.mdp) is not None and mdp.action_mask is not None:
                    self.array("masked")[rows_of(mdp, self.index)] = ~mdp.action_mask

    def forget_masks(self, env: VecEnv) -> None:
        masked = self.array("masked")
        if not ActionMasks(env, masked.shape[1], {}).are_used and masked.any():
            masked[:] = False


def rows_of(mdp: FiniteMDP, index: Index) -> np.ndarray:
    """The row of each state."""
    is_same = not isinstance(index, ListedRows) and index.space == mdp.observation_space
    return mdp.rows if is_same else index.rows(mdp.numbers)


def observing_rows(twin: Twin, index: Index) -> Dynamics | str:
    """The env's dynamics, observing row numbers, or why there are none."""
    if (table := twin.observations) is None:
        return "a table can be fused only with a finite model"
    mdp = twin.mdp
    is_models = mdp is not None and table is mdp.numbers
    return twin.observing(rows_of(mdp, index) if mdp and is_models else index.rows(table))


def listed_observations(model: Any) -> dict[str, Any]:
    """The `policy_kwargs` that let a table serve a finite env whose space numbers no rows."""
    space, envs = getattr(model, "observation_space", None), getattr(model.env, "envs", None)
    if not envs or is_numbered(space) or "observations" in (model.policy_kwargs or {}):
        return {}
    if not isinstance(model.action_space, spaces.Discrete):  # which the agent refuses itself
        return {}
    mdp = getattr(envs[0].unwrapped, "mdp", None)
    if not isinstance(mdp, FiniteMDP) or mdp.observation_space != space:
        try:
            mdp = model_of(envs[0]).mdp
        except ValueError as error:
            raise ValueError(f"{needs_finite(space)}\n{error}") from None
    return {"observations": mdp.numbers[np.unique(mdp.rows, return_index=True)[1]]}
