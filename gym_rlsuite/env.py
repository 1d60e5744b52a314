"""The two environment classes: one steps any `Dynamics`, the other a `FiniteMDP`."""

import copy
import inspect
import operator
import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from gym_rlsuite import checks
from gym_rlsuite.dynamics import NO_OUTCOME, Dynamics, TableDynamics
from gym_rlsuite.geometry import Geometry
from gym_rlsuite.jit import Compiled, compiled
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.rows import is_numbered
from gym_rlsuite.stock import is_library, replaced_method
from gym_rlsuite.streams import Stream

if TYPE_CHECKING:
    from gym_rlsuite.rendering.viewer import Viewer

_BOARD_VIEWER = "gym_rlsuite.rendering.board:BoardViewer"
_PLAIN_VIEWER = "gym_rlsuite.rendering.plain:PlainViewer"


@compiled
def reset_dynamics(dynamics: Dynamics, state: np.ndarray, stream: Stream) -> None:
    dynamics.reset(state, stream)


@compiled
def step_dynamics(
    dynamics: Dynamics, state: np.ndarray, action: Any, stream: Stream
) -> tuple[float, bool, bool]:
    return dynamics.step(state, action, stream)


@compiled
def _step_table(
    table: TableDynamics, state: np.ndarray, action: int, stream: Stream
) -> tuple[float, bool, bool]:
    if not 0 <= state[0] < len(table.observations):
        raise IndexError("state[0] has been set to a number that is no state of this env")
    return table.step(state, action, stream)


def _step_and_forget(
    table: TableDynamics, state: np.ndarray, action: int, stream: Stream
) -> tuple[float, bool, bool]:
    """A step that leaves no outcome in the state, which `tabulate` would take for part of it."""
    result = table.step(state, action, stream)
    state[1] = NO_OUTCOME
    return result


@compiled
def observe_dynamics(dynamics: Dynamics, state: np.ndarray, out: np.ndarray) -> None:
    dynamics.observe(state, out)


@compiled
def _observe_batch(dynamics: Dynamics, states: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(states)):
        dynamics.observe(states[index], out[index])


class _FixedArgument:
    """An attribute named after a constructor's argument, which cannot be changed afterwards."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, env: "KernelEnv | None", _: type) -> Any:
        if env is not None and not hasattr(env, f"_{self.name}_argument"):
            raise AttributeError(f"{type(env).__name__} does not keep its {self.name}")
        return self if env is None else getattr(env, f"_{self.name}_argument")

    def __set__(self, env: "KernelEnv", value: object) -> None:
        old = getattr(env, self.name, None)
        if hasattr(env, "_dynamics") and not (
            value is old or (np.isscalar(value) and value == old)
        ):
            raise AttributeError(env.why_fixed(self.name))
        setattr(env, f"_{self.name}_argument", value)


class KernelEnv(gym.Env):
    """Steps a `Dynamics`. A subclass supplies that, its spaces and its picture."""

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 10}  # noqa: RUF012
    has_goal = True
    fixed_arguments: ClassVar[tuple[str, ...]] = ()
    """The constructor's arguments that are built into the dynamics. Setting one is an error."""

    geometry: Geometry | None = None
    """How the states lie. With it an env has its plots and a viewer."""

    viewer_entry_point: ClassVar[str | None] = None
    """Its `Viewer`, as "module:Class", so that pygame loads only when the env is drawn."""

    why_stepwise: str | None = None
    """Set by a subclass whose `step` does more than its dynamics."""

    _step_entry: ClassVar[Compiled[..., tuple[float, bool, bool]]] = step_dynamics

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Of a user's class we cannot know which arguments its own methods read again.
        if is_library(cls.__module__):
            names = inspect.signature(cls).parameters.keys() - {"render_mode", *dir(cls)}
            cls.fixed_arguments = tuple(sorted(names))
            for name in cls.fixed_arguments:
                setattr(cls, name, _FixedArgument(name))

    def __init__(
        self,
        dynamics: Dynamics,
        state: np.ndarray,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        render_mode: str | None = None,
    ) -> None:
        self._dynamics, self._state = dynamics, state
        self.observation_space = observation_space
        self.action_space = action_space
        modes = [None, *self.metadata["render_modes"]]
        self.render_mode = checks.choice("render_mode", render_mode, modes)
        self.episode_steps = 0
        self.episode_return = 0.0
        self.needs_reset = True
        self._n_actions, self._first_action = 0, 0  # unless the actions are discrete
        if isinstance(action_space, spaces.Discrete):
            self._n_actions, self._first_action = int(action_space.n), int(action_space.start)
        self._blank = np.zeros(observation_space.shape or (), observation_space.dtype)
        self._viewer: Viewer | None = None
        self._compiled_observe: Callable[[Dynamics, np.ndarray, np.ndarray], None] | None = None
        self._bound_generator: np.random.Generator | None = None

    @property
    def state(self) -> np.ndarray:
        return self._state

    @state.setter
    def state(self, state: ArrayLike) -> None:
        if np.shape(state) != self._state.shape:
            raise ValueError(
                f"state must have the shape {self._state.shape}, not {np.shape(state)}"
            )
        self._state = np.require(state, self._state.dtype, ["C", "W"])

    @property
    def dynamics(self) -> Dynamics:
        return self._dynamics

    @dynamics.setter
    def dynamics(self, dynamics: Dynamics) -> None:
        if is_library(type(dynamics).__module__) or isinstance(self, FiniteEnv):
            raise AttributeError(self.why_fixed("dynamics"))  # our kernels trust their arrays
        self._dynamics, self._bound_generator, self._compiled_observe = dynamics, None, None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options and not replaced_method(self, ["reset"]):  # a subclass may have read them
            raise ValueError(f"{type(self).__name__}.reset takes no options, not {list(options)}")
        super().reset(seed=seed)
        if self._bound_generator is not self.np_random:
            self._bind()
        self._compiled_reset(self._dynamics, self._state, self._stream)
        self.episode_steps, self.episode_return, self.needs_reset = 0, 0.0, False
        if self.render_mode == "human":
            self.render()
        return self.observation(), self.info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.needs_reset:
            raise gym.error.ResetNeeded("No episode is in progress: call reset() before step()")
        if self._bound_generator is not self.np_random:
            self._bind()
        reward, terminated, success = self._compiled_step(
            self._dynamics, self._state, self.checked_action(action), self._stream
        )
        self.episode_steps += 1
        self.episode_return += reward
        self.needs_reset = terminated
        if self.render_mode == "human":
            self.render()
        info = self.info()
        if self.has_goal:
            info["is_success"] = success
        return self.observation(), reward, terminated, False, info

    def observation(self) -> Any:
        """A fresh observation of the current state."""
        out = np.empty_like(self._blank)
        if self._compiled_observe is None:
            arguments = self.dynamics, self.state, out.ravel()
            self._compiled_observe = observe_dynamics.specialise(*arguments)
        self._compiled_observe(self._dynamics, self._state, out.ravel())
        return out

    def info(self) -> dict[str, Any]:
        """A fresh `info` for the current state."""
        return {}

    def batch_observation(self, states: np.ndarray) -> np.ndarray:
        """`observation` for each row of `states`, for the vector env."""
        out = np.empty((len(states), *self._blank.shape), self._blank.dtype)
        _observe_batch(self.dynamics, states, out.reshape(len(states), -1))
        return out

    def batch_info(self, states: np.ndarray) -> dict[str, np.ndarray]:
        """`info` for each row of `states`. Whoever overrides one must override the other."""
        return {}

    def checked_action(self, action: Any) -> Any:
        """`action` as the kernels take it. They check no bounds, so this must."""
        try:
            if 0 <= (index := operator.index(action) - self._first_action) < self._n_actions:
                return index
        except TypeError:
            pass
        first, last = self._first_action, self._first_action + self._n_actions - 1
        raise ValueError(f"The action must be an integer from {first} to {last}, not {action!r}")

    def action_masks(self) -> np.ndarray:
        """The allowed actions, as sb3-contrib's MaskablePPO asks for them."""
        mask = self.dynamics.action_mask(self.state)
        return np.ones(self._n_actions, bool) if mask is None else mask.copy()

    def make_viewer(self) -> "Viewer":
        """What draws this environment: by default its board, or else its observation in words."""
        is_drawn_in_cells = self.geometry is not None and is_numbered(self.observation_space)
        default = (
            _BOARD_VIEWER if is_drawn_in_cells or isinstance(self, FiniteEnv) else _PLAIN_VIEWER
        )
        return pkgutil.resolve_name(self.viewer_entry_point or default)(self)

    @property
    def viewer(self) -> "Viewer":
        if self._viewer is None:
            self._viewer = self.make_viewer()
        return self._viewer

    @property
    def draws_itself(self) -> bool:
        """Whether `render` gives a picture of its own rather than the viewer's."""
        return bool(replaced_method(self, ["render"]))

    def render(self) -> Any:
        return None if self.render_mode is None else self.viewer.render()

    def close(self) -> None:
        if self._viewer is not None:
            self._viewer.close()
            self._viewer = None

    def __getstate__(self) -> dict[str, Any]:
        # A copy keeps the episode in progress, but no window and no address in this process.
        local = ("_viewer", "_bound_generator", "_stream", "_compiled_reset", "_compiled_step")
        return vars(self) | dict.fromkeys([*local, "_compiled_observe"])

    def why_fixed(self, name: str) -> str:
        return (
            f"{type(self).__name__} builds {name} into its rules when it is made, so setting it "
            f"later can have no effect. Make a new env, with {name}=..."
        )

    def fits_spaces(self) -> bool:
        """False once someone has given the env spaces of another size than its dynamics have."""
        actions, shape = self.action_space, self.observation_space.shape or ()
        n_actions = 0
        if isinstance(actions, spaces.Discrete) and actions.start == self._first_action:
            n_actions = int(actions.n)
        return n_actions == self._n_actions and shape == self._blank.shape

    def _bind(self) -> None:
        """Compile `reset` and `step` for these dynamics, to draw from the current `np_random`."""
        self._bound_generator = self.np_random
        self._stream = Stream.of(self.np_random)
        action = 0 if self._n_actions else np.zeros(self.action_space.shape or ())
        dynamics, state, stream = self._dynamics, self._state, self._stream
        self._compiled_reset = reset_dynamics.specialise(dynamics, state, stream)
        self._compiled_step = self._step_entry.specialise(dynamics, state, action, stream)


class FiniteEnv(KernelEnv):
    """Steps a `FiniteMDP`, which also gives it exact answers and the fused loop."""

    _step_entry = _step_table

    def __init__(self, mdp: FiniteMDP, render_mode: str | None = None) -> None:
        self._mdp = mdp
        observation_space = copy.deepcopy(mdp.observation_space)  # a space has a generator
        super().__init__(
            mdp.dynamics, np.zeros(2, np.int64), observation_space, mdp.action_space, render_mode
        )

    @property
    def mdp(self) -> FiniteMDP:
        return self._mdp

    @mdp.setter
    def mdp(self, mdp: FiniteMDP) -> None:
        old = self._mdp
        if mdp.n_actions != old.n_actions or not np.array_equal(mdp.observations, old.observations):
            raise ValueError("A new mdp must have the old one's states and actions: make a new env")
        self._mdp, self._dynamics, self._bound_generator = mdp, mdp.dynamics, None
        self._state[1] = NO_OUTCOME

    def observation(self) -> Any:
        return self._mdp.observation(self._state.item(0))

    def info(self) -> dict[str, Any]:
        if self._mdp.action_mask is None:
            return {}
        return {"action_mask": self.action_masks().astype(np.int8)}

    def batch_observation(self, states: np.ndarray) -> np.ndarray:
        return self.mdp.observations.take(states[:, 0], axis=0)

    def batch_info(self, states: np.ndarray) -> dict[str, np.ndarray]:
        if (masks := self._mdp.action_mask) is None:
            return {}
        return {"action_mask": masks[states[:, 0]].astype(np.int8)}

    def in_python(self, generator: Any) -> dict[str, Any]:
        """The attributes with which the kernels run as Python, on any object like a generator."""
        kernels = {"_compiled_reset": reset_dynamics.function, "_compiled_step": _step_and_forget}
        return (
            super().__getstate__() | kernels | {"_bound_generator": generator, "_stream": generator}
        )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_dynamics": None}  # they repeat the arrays of the mdp

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _dynamics=attributes["_mdp"].dynamics)
