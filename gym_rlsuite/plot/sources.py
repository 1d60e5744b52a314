"""Reading a model, a solution or an array as values and a policy by state."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from gym_rlsuite import checks, exact
from gym_rlsuite.exact.bellman import action_values, table_of
from gym_rlsuite.exact.envs import as_env
from gym_rlsuite.exact.policies import adapter_of, choices_of
from gym_rlsuite.geometry import NoGeometry, Placement, place
from gym_rlsuite.rows import RowIndex, batched, is_numbered

KINDS = ("q-values", "probabilities", "actions", "values")
_BATCH = 4096
_TIE = 1e-9  # of the best value: what rounding and the solver's tolerance can leave between equals
_BELLMAN_ERROR = 1e-7  # of the largest value: too little to show in a picture


def placement_of(env: gym.Env, shape: Any = None) -> Placement:
    try:
        mdp = exact.model_of(env, False).mdp
    except ValueError:
        mdp = None
    return place(env, mdp, shape)


def has_board(env: Any) -> bool:
    """Whether the env's states lie in rows and columns, rather than in a chain or nowhere."""
    try:
        return placement_of(as_env(env)).geometry.y is not None
    except NoGeometry:
        return False


def normalizer_of(env: Any, model: Any) -> Callable[[Any], Any] | None:
    """What a `VecNormalize`, given as the env or the model's own, does to observations."""
    own = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    return getattr(env, "normalize_obs", None) or getattr(own, "normalize_obs", None)


class Source:
    """What `given` says of each state of an env. Each array is worked out when first read.

    :param wants_values: read a vector that could be either as values, unless it holds integers.
    """

    def __init__(
        self,
        env: Any,
        given: Any,
        shape: Any = None,
        kind: str | None = None,
        gamma: float | None = None,
        deterministic: bool = True,
        wants_values: bool = False,
    ) -> None:
        self.env, self.given, self.deterministic = as_env(env), given, deterministic
        self.placement, self.normalize = placement_of(self.env, shape), normalizer_of(env, given)
        self.mdp, self.n_actions = self.placement.mdp, len(self.placement.geometry.actions)
        self.gamma = checks.number(
            "gamma", getattr(given, "gamma", 1.0) if gamma is None else gamma, 0, 1
        )
        self.first_action = int(getattr(self.env.action_space, "start", 0))
        self.allowed = np.ones((len(self.placement.rows), self.n_actions), bool)
        if self.mdp is not None and self.mdp.action_mask is not None:
            self.allowed = self.mdp.action_mask
        checks.choice("kind", kind, [None, *KINDS])
        if isinstance(given, exact.Solution):
            self.table, self.kind = self._by_state(given.q_values), "q-values"
        elif hasattr(given, "predict") or hasattr(given, "action_probabilities"):
            self.kind = "model"
        elif callable(given):
            self.kind = "function"
        else:
            self.table = self._by_state(given)
            self.kind = self._kind(kind, wants_values)

    @cached_property
    def q_values(self) -> np.ndarray | None:
        """With minus infinity for masked actions. None if the source has no action values."""
        if self.kind == "model":
            self._check_model()
            q_values = self._asked("action_values")
        elif self.kind == "q-values":
            q_values = self.table
        elif self.kind == "values":
            q_values = self._backed_up(self.table, self.gamma)
        else:
            self.model_for("A policy's values")
            q_values = exact.action_values(self.env, self.policy, self.gamma)[self.placement.rows]
        return None if q_values is None else np.where(self.allowed, q_values, -np.inf)

    @cached_property
    def values(self) -> np.ndarray:
        if self.kind == "values":
            return self.table.astype(float)
        if self.kind not in ("model", "q-values"):
            self.model_for("A policy's values")
            return exact.state_values(self.env, self.policy, self.gamma)[self.placement.rows]
        q_values, values = self.q_values, self._asked("state_values")
        # Until it converges, a planner's values are one sweep behind its Q-table.
        if q_values is not None and (
            values is None or np.array_equal(values, self._asked("action_values").max(axis=1))
        ):
            return np.fmax.reduce(q_values, axis=1)  # which knows the masks
        if values is None:
            raise ValueError(
                f"{type(self.given).__name__} has no state_values(observations). "
                "For what its policy earns, pass exact.state_values(env, model)"
            )
        return values

    @cached_property
    def is_optimal(self) -> bool:
        """Whether this is a `Solution`, and one of this env rather than another of its size."""
        if not isinstance(self.given, exact.Solution) or self.mdp is None:
            return False
        if not self.mdp.has_hidden_state:
            expected = self._backed_up(self.values, self.given.gamma)
        else:  # values by observation obey no Bellman equation
            try:
                expected = self._by_state(exact.solve(self.mdp, self.given.gamma).q_values)
            except exact.HiddenState:
                return False
        is_used = self.allowed & self.placement.acts[:, None]
        found = self.table[is_used]
        size = abs(found[np.isfinite(found)]).max(initial=0)
        return np.allclose(found, expected[is_used], 0, _BELLMAN_ERROR * size)

    @property
    def policy(self) -> Any:
        """What is played, in a form that `exact` takes. Of tied actions, that is the first."""
        if self.kind in ("model", "function"):
            return self.given
        if isinstance(self.given, exact.Solution):
            return self.given.policy
        by_state = (
            self.table
            if self.kind in KINDS[1:3]
            else self._best().argmax(axis=1) + self.first_action
        )
        if by_state.ndim == 2:  # where no choice is ever made, the table may hold anything
            return self.by_row(np.where(self.placement.acts[:, None], by_state, 1 / self.n_actions))
        return self.by_row(np.where(self.placement.acts, by_state, self.first_action))

    def by_row(self, by_state: np.ndarray) -> np.ndarray:
        table = np.zeros((self.placement.n_rows, *by_state.shape[1:]), by_state.dtype)
        rows, acts = self.placement.rows, self.placement.acts
        table[rows] = by_state
        table[rows[acts]] = by_state[acts]  # an ending may look like a state that has a choice
        return table

    @cached_property
    def played(self) -> np.ndarray:
        """By state, the probability of each action; or the action, if that is continuous."""
        if self.mdp is not None:
            actions, weights = choices_of(self.policy, self.mdp, self.deterministic)
            played = np.zeros(self.allowed.shape)
            np.put_along_axis(played, actions, weights, axis=1)
            return played
        if self.kind == "function":
            answers = np.array([self.given(each) for each in self.placement.observations])
        elif self.kind != "model":
            answers = self.policy
        elif self.deterministic:
            answers = self._batched(lambda batch: self.given.predict(batch, deterministic=True)[0])
        else:
            answers = self._asked("action_probabilities", False)
        if self.n_actions and answers.ndim == 1:
            return np.eye(self.n_actions)[answers.astype(int) - self.first_action]
        return answers

    @property
    def is_greedy(self) -> bool:
        return self.kind in ("q-values", "values") or (self.kind == "model" and self.deterministic)

    @cached_property
    def weights(self) -> np.ndarray:
        """By state and action: its probability, or 1 for each best one. Masked ones have 0."""
        if not self.is_greedy or self.q_values is None:
            return self.played * self.allowed
        best = self._best()
        if self.kind != "model":
            return best.astype(float)
        has_own_mind = ((self.played > 0) & self.allowed & ~best).any(axis=1, keepdims=True)
        return np.where(has_own_mind, self.played, best)

    def model_for(self, what: str) -> exact.FiniteMDP:
        try:
            return self.mdp or exact.model_of(self.env, False).mdp
        except ValueError as error:
            raise ValueError(f"{what} must be worked out from the env's table. {error}") from None

    def _backed_up(self, values: np.ndarray, gamma: float) -> np.ndarray:
        """The action values after one step of the exact model."""
        table = table_of(self.model_for("A policy from state values"))
        # What follows an ending, and a state that has no value, counts for nothing.
        values = np.where(np.isnan(values) | ~self.placement.acts, 0.0, values)
        return action_values(table, gamma, table.values(values))

    def _best(self) -> np.ndarray:
        assert self.q_values is not None
        top = np.fmax.reduce(self.q_values, axis=1, keepdims=True)
        return np.isclose(self.q_values, top, _TIE, 0) & self.allowed

    def _by_state(self, given: Any) -> np.ndarray:
        if hasattr(given, "sort_index"):  # a data frame, whose labels may be in any order
            given = given.sort_index() if given.index.dtype.kind in "iu" else given
            names = self.placement.geometry.action_names
            given = given[names] if set(getattr(given, "columns", [None])) == set(names) else given
        table, placement = np.asarray(given), self.placement
        n_rows, geometry, space = placement.n_rows, placement.geometry, self.env.observation_space
        forms: list[tuple[int, ...]] = [(n_rows,)]
        if is_numbered(space) and not isinstance(space, gym.spaces.Discrete):
            forms.append(RowIndex(space).sizes)
        elif isinstance(space, gym.spaces.Discrete) and table.shape != (n_rows, self.n_actions):
            y, x = np.divmod(placement.rows, geometry.shape[1])
            if (
                np.array_equal([x, y], [placement.x, placement.y])
                and geometry.symbols.size == n_rows
            ):
                forms.append(geometry.shape)
        for form in forms if table.dtype.kind in "biuf" else ():
            if table.shape in (form, (*form, self.n_actions)):
                return table.reshape(n_rows, *table.shape[len(form) :])[placement.rows]
        found = f"shape {table.shape}" if table.ndim else f"a {type(given).__name__}"
        raise ValueError(
            f"The source must be a model, a Q-table of shape ({n_rows}, {self.n_actions}), or "
            f"{n_rows} values or actions; not {found}"
        )

    def _kind(self, kind: str | None, wants_values: bool) -> str:
        used = self.table[self.placement.acts]
        if used.ndim == 2:
            is_policy = (
                self.n_actions > 1 and (used >= 0).all() and np.allclose(used.sum(axis=1), 1)
            )
            kinds = ["probabilities"] * bool(is_policy) + ["q-values"]
        else:
            kinds = ["actions"] * bool(
                np.isin(used, self.first_action + np.arange(self.n_actions)).all()
            ) + ["values"]
        if kind is not None:
            if kind not in kinds:
                raise ValueError(f"This array cannot hold {kind}, only {' or '.join(kinds)}")
            return kind
        if kinds[0] == "actions" and used.dtype.kind == "f":
            if wants_values:
                return "values"
            advice = 'Say so with kind="actions", or pass kind="values"'
            warnings.warn(f"These whole numbers are read as actions. {advice}", stacklevel=5)
        return kinds[0]

    def _check_model(self) -> None:
        theirs, ours = getattr(self.given, "observation_space", None), self.env.observation_space
        if self.mdp is not None:
            _ = self.played  # for which `exact` refuses a model that does not fit
        elif theirs is not None and ours.shape is not None and theirs.shape != ours.shape:
            raise ValueError(f"The model was built for the observations {theirs}, not for {ours}")

    def _asked(self, name: str, *options: Any) -> Any:
        method = getattr(adapter_of(self.given) or self.given, name, None)
        return method and self._batched(lambda batch: method(batch, *options))

    def _batched(self, ask: Callable[[np.ndarray], Any]) -> Any:
        observations, seen = self.placement.observations, self.normalize or (lambda raw: raw)
        parts = [
            ask(seen(batched(self.env.observation_space, each)))
            for each in np.split(observations, range(_BATCH, len(observations), _BATCH))
        ]
        return None if parts[0] is None else np.concatenate(parts)
