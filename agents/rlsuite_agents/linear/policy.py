"""Weights over features: as an SB3 policy, and as the kernels see them."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite.dynamics import Dynamics
from gym_rlsuite.jit import compiled, kernel_methods
from gym_rlsuite.rows import RowIndex, from_numbers
from gym_rlsuite.twins import Twin
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.files.allowed import storable_class
from rlsuite_agents.linear.compiling import FunctionScaler
from rlsuite_agents.linear.features import FeatureSpec, Layout, as_features, require_fitting
from rlsuite_agents.linear.maps import FeatureMap, GridMap, NonZeroMap, UnitCube, Unscaled
from rlsuite_agents.loops.state import observing_vectors
from rlsuite_agents.td.own_code import OwnCode
from rlsuite_agents.td.policy import MOST_WEIGHTS, ValuePolicy
from rlsuite_agents.td.values import value_of


@kernel_methods
class Linear(NamedTuple):
    """`Values` that keep the active features of each slot."""

    weights: np.ndarray
    scaler: UnitCube | Unscaled | FunctionScaler
    map: FeatureMap
    counts: np.ndarray
    indices: np.ndarray
    amounts: np.ndarray
    point: np.ndarray  # scratch
    q: np.ndarray  # scratch

    def remember(self, slot: int, observation: Any, mask: np.ndarray | None) -> bool:
        if not self.scaler.scale(observation, self.point):
            return False
        self.counts[slot] = self.map.fill(self.point, self.indices[slot], self.amounts[slot])
        return True

    def at(self, slot: int) -> np.ndarray:
        for action in range(len(self.q)):
            self.q[action] = value_of(self, slot, action)
        return self.q

    def n_active(self, slot: int) -> int:
        return self.counts[slot]

    def feature(self, slot: int, k: int) -> tuple[int, float]:
        return self.indices[slot, k], self.map.amount(self.amounts, slot, k)

    def visit(self, slot: int, action: int) -> float:
        return 1 / max(self.counts[slot], 1)

    def step_size(self, index: int, action: int) -> float:
        return self.map.step_size(index)


@compiled
def _evaluate(values: Linear, inputs: np.ndarray, out: np.ndarray) -> bool:
    for row in range(len(inputs)):
        if not values.remember(0, inputs[row], None):
            return False
        for action in range(out.shape[1]):
            out[row, action] = value_of(values, 0, action)
    return True


@storable_class
class LinearPolicy(ValuePolicy):
    """`weights` is (features, actions). `features` is as `LinearAgent` takes it."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        initial_q: float = 0.0,
        features: FeatureSpec = None,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.own_code = OwnCode()
        self.features = as_features(features, observation_space)
        if callable(self.features):
            self.layout = _function_layout(self.features, observation_space)
        else:
            self.layout = self.features.layout(observation_space)
        self.has_binary_features = isinstance(self.layout.map, GridMap)
        shape = (self.layout.n_features, int(action_space.n))
        if shape[0] * shape[1] > MOST_WEIGHTS:
            raise ValueError(
                f"{shape[0]:,} features x {shape[1]} actions is over the limit of "
                f"{MOST_WEIGHTS:,} weights: use fewer features"
            )
        self._start_at(self.add_array("weights", shape), initial_q)

    def _start_at(self, weights: np.ndarray, initial_q: float) -> None:
        if not initial_q:
            return
        if callable(self.features):
            raise ValueError("initial_q cannot be met with your own features: set model.weights[:]")
        if self.has_binary_features:
            weights[:] = initial_q / self.layout.n_active
        else:
            weights[0] = initial_q  # the constant cosine

    def action_values(self, observations: np.ndarray) -> np.ndarray:
        return self.outputs("weights", observations)

    def outputs(self, name: str, observations: np.ndarray) -> np.ndarray:
        """The features of each observation times the buffer `name`."""
        self.require_fitting(self.observation_space, self.action_space)
        space, values = self.observation_space, self.values(Memory(), 1)
        values = values._replace(weights=self.array(name), scaler=self.layout.scaler)
        if callable(self.features):
            observations = np.array(list(map(self._features, observations)))
        elif not isinstance(space, spaces.Box):
            RowIndex(space).rows(observations)  # refuses what the features would only clip
        q = np.empty((len(observations), values.weights.shape[1]))
        if not _evaluate(values, np.array(observations, float, order="C"), q):
            raise ValueError("An observation, or one of its features, is NaN or infinite")
        return q

    @property
    def n_inputs(self) -> int:
        """The length of what `encoder` gives."""
        return self.layout.n_inputs if self._scaler is None else len(self._scaler.inputs)

    @property
    def _scaler(self) -> FunctionScaler | None:
        """The feature function, while the agent runs it compiled."""
        return getattr(self.own_code.compiled, "scaler", None)

    def _features(self, observation: Any) -> np.ndarray:
        """The function gets an observation in the form of the space, however it comes here."""
        features: Any = self.features
        if isinstance(observation, np.ndarray):
            space = self.observation_space
            is_box = isinstance(space, spaces.Box)  # whose dtype VecNormalize need not keep
            observation = (
                observation.reshape(space.shape)[()]
                if is_box
                else from_numbers(space, observation.ravel())
            )
        return np.array(features(observation), float).reshape(self.layout.n_features)

    def encoder(self) -> Callable[[Any], np.ndarray]:
        size = self.n_inputs
        if callable(self.features) and self._scaler is None:
            return self._features
        if isinstance(self.observation_space, spaces.Tuple):
            return lambda observation: np.hstack(observation, dtype=float).reshape(size)
        return lambda observation: np.array(observation, float).reshape(size)

    def observing(self, twin: Twin) -> Dynamics | str:
        if self.n_inputs != np.size(twin.observation()):
            return "the env's observations do not fit the features"
        return observing_vectors(twin)

    def values(self, memory: Memory, n_slots: int) -> Linear:
        layout = self.layout
        return Linear(
            self.array("weights"),
            self._scaler or layout.scaler,
            layout.map,
            memory.slots("feature_counts", (n_slots,), np.int64),
            memory.slots("feature_indices", (n_slots, layout.n_active), np.uint32),
            memory.slots("feature_amounts", (n_slots, layout.n_active), np.float64),
            np.empty(layout.n_inputs),
            np.empty(self.action_space.n),
        )


def _function_layout(function: Callable[[Any], Any], space: spaces.Space) -> Layout:
    space = copy.deepcopy(space)
    space.seed(0)
    size = np.size(function(space.sample()))
    if isinstance(space, spaces.MultiDiscrete) and _takes_arrays_for_tuples(function, space):
        raise ValueError(
            "The feature function is given a MultiDiscrete observation as an array, but makes "
            "other features of a tuple. x[obs] with an array sets whole rows: write x[tuple(obs)]"
        )
    require_fitting("The feature function", size, 0)
    return Layout(Unscaled(), NonZeroMap(), size, size, size)


def _takes_arrays_for_tuples(function: Callable[[Any], Any], space: spaces.Space) -> bool:
    """Whether both forms give a vector of one length, but not the same vector."""
    with contextlib.suppress(Exception):
        seen = space.sample()
        ours, theirs = (np.ravel(function(each)) for each in (seen, tuple(seen.tolist())))
        is_steady = np.array_equal(ours, np.ravel(function(seen)))
        return is_steady and ours.shape == theirs.shape and not np.allclose(ours, theirs)
    return False
