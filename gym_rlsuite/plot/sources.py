"""Reading a model, a solution or an array as values and a policy by state."""

import contextlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from gym_rlsuite import checks, exact
from gym_rlsuite.exact.bellman import action_values, table_of
from gym_rlsuite.exact.envs import as_env
from gym_rlsuite.exact.policies import adapter_of, choices_of
from gym_rlsuite.geometry import NoGeometry, Placement, Shape, place
from gym_rlsuite.plot import arrays
from gym_rlsuite.rollout import Chooser, greedy
from gym_rlsuite.rows import RowIndex, as_numbers, batched, is_numbered

_BATCH = 4096
_TIE = 1e-9  # of the best value: what rounding and the solver's tolerance can leave between equals
_BELLMAN_ERROR = 1e-7  # of the largest value: too little to show in a picture


class VecEnv(Protocol):
    """Stable-Baselines3's, which this package does not import."""

    num_envs: int


EnvLike = gym.Env | str | exact.FiniteMDP | VecEnv


def placement_of(env: gym.Env, shape: Shape | None = None) -> Placement:
    mdp = None
    with contextlib.suppress(ValueError):
        mdp = exact.model_of(env, False).mdp
    return place(env, mdp, shape)


def has_board(env: EnvLike) -> bool:
    """Whether the env's states lie in rows and columns, rather than in a chain or nowhere."""
    try:
        return placement_of(as_env(env)).geometry.y is not None
    except NoGeometry:
        return False


def normalizer_of(env: EnvLike, model: Any) -> Callable[[Any], Any] | None:
    """What a `VecNormalize`, given as the env or the model's own, does to observations.

    A model that was trained under one and has lost it, by being saved and loaded, is refused.
    """
    own = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    normalizer: Any = env if hasattr(env, "normalize_obs") else own
    if normalizer is not None:
        return normalizer.normalize_obs if normalizer.norm_obs else None
    is_continuous = not is_numbered(getattr(model, "observation_space", None))
    if is_continuous and (adapter := adapter_of(model)) and adapter.saw_normalized():
        raise ValueError(
            f"{type(model).__name__} was trained under VecNormalize, so it would misread raw "
            "observations. Pass VecNormalize.load(path, vec_env) as the env"
        )
    return None


class Source:
    """A model, a function or an array, read as values and a policy for each state of an env.

    :param prefers_values: read a vector that could be either as values, unless it holds integers.
    """

    def __init__(
        self,
        env: EnvLike,
        given: Any,
        shape: Shape | None = None,
        kind: str | None = None,
        gamma: float | None = None,
        deterministic: bool = True,
        prefers_values: bool = False,
    ) -> None:
        self.env, self.given, self.deterministic = as_env(env), given, deterministic
        self.normalize, self._shape = normalizer_of(env, given), shape
        self.gamma = checks.number(
            "gamma", getattr(given, "gamma", 1.0) if gamma is None else gamma, 0, 1
        )
        self.first_action = int(getattr(self.env.action_space, "start", 0))
        self.n_actions = int(getattr(self.env.action_space, "n", 0))
        checks.choice("kind", kind, [None, *arrays.KINDS])
        if isinstance(given, exact.Solution):
            self.table, self.kind = self._by_state(given.q_values), "q-values"
        elif hasattr(given, "predict") or hasattr(given, "action_probabilities"):
            self.kind = "model"
        elif callable(given) or (isinstance(given, Mapping) and not prefers_values and self.mdp):
            self.kind = "function"
        else:
            self.table = self._by_state(given)
            actions = range(self.first_action, self.first_action + self.n_actions)
            self.kind = arrays.kind_of(
                self.table[self.placement.acts], actions, kind, prefers_values
            )

    @cached_property
    def placement(self) -> Placement:
        """Found only when needed, since a model can play an env whose states have no cells."""
        return placement_of(self.env, self._shape)

    @property
    def mdp(self) -> exact.FiniteMDP | None:
        return self.placement.mdp

    @cached_property
    def allowed(self) -> np.ndarray:
        """The action mask, by state and action."""
        if self.mdp is not None and self.mdp.action_mask is not None:
            return self.mdp.action_mask
        return np.ones((len(self.placement.rows), self.n_actions), bool)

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
        if self._asks_normalized:
            return self.by_row(self.played)
        if self.kind in ("model", "function"):
            return self.given
        if isinstance(self.given, exact.Solution):
            return self.given.policy
        by_state = self._best().argmax(axis=1) + self.first_action if self.is_greedy else self.table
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
        if self.mdp is not None and not self._asks_normalized:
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
        elif hasattr(self.given, "action_probabilities"):
            answers = self._batched(lambda batch: self.given.action_probabilities(batch, False))
        elif (answers := self._asked("action_probabilities", False)) is None:
            raise ValueError(f"{type(self.given).__name__} has no action_probabilities()")
        if self.n_actions and answers.ndim == 1:
            last = self.first_action + self.n_actions - 1
            for action in np.unique(answers.astype(float)).tolist():
                checks.integer("The policy's action", action, self.first_action, last)
            return np.eye(self.n_actions)[answers.astype(int) - self.first_action]
        return answers

    @property
    def is_greedy(self) -> bool:
        acts_greedily = self.deterministic and not hasattr(self.given, "target_policy")
        return self.kind in ("q-values", "values") or (self.kind == "model" and acts_greedily)

    @cached_property
    def weights(self) -> np.ndarray:
        """By state and action: its probability, or 1 for each best one. Masked ones have 0."""
        if not self.is_greedy or self.q_values is None:
            return self.played * self.allowed
        best = self._best()
        if self.kind != "model":
            return best.astype(float)
        # Where `predict` does not take a best action, the picture shows what it does take.
        departs = ((self.played > 0) & self.allowed & ~best).any(axis=1, keepdims=True)
        return np.where(departs, self.played, best)

    def chooser(self, seed: int) -> Chooser:
        """Plays the source in the env. `seed` is for the draws of a stochastic policy."""
        if hasattr(self.given, "predict"):
            return greedy(self.given, self.normalize)
        generator, is_function = np.random.default_rng(seed), self.kind == "function"

        def choose(observation: Any, _: object) -> Any:
            answer = (
                self.given(observation) if is_function else self.played[self.state_of(observation)]
            )
            if not self.n_actions or np.shape(answer) != (self.n_actions,):
                return answer
            probabilities = np.divide(answer, np.sum(answer, dtype=float))
            return self.first_action + int(generator.choice(self.n_actions, p=probabilities))

        return choose

    def state_of(self, observation: Any) -> int:
        """The first state with this observation from which an episode can take a step."""
        space = self.env.observation_space
        if self.mdp is None:
            if not is_numbered(space):
                raise ValueError("No table can play a continuous env: pass a model or a function")
            return RowIndex(space).row(observation)
        numbers = self.mdp.numbers.reshape(self.mdp.n_states, -1)
        matches = (numbers == as_numbers(space, observation)).all(axis=1) & self.placement.acts
        if not matches.any():
            raise ValueError(f"No episode takes a step from the observation {observation}")
        return int(matches.argmax())

    def model_for(self, what: str) -> exact.FiniteMDP:
        """The exact model, or an error that says that `what` needs one."""
        try:
            return self.mdp or exact.model_of(self.env, False).mdp
        except ValueError as error:
            raise ValueError(f"{what} must be worked out from the env's table. {error}") from None

    @property
    def _asks_normalized(self) -> bool:
        """Whether the model is asked here, since `exact` would show it raw observations."""
        return self.kind == "model" and self.normalize is not None and bool(self.allowed.all())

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
        return arrays.by_state(given, self.placement, self.env.observation_space)

    def _check_model(self) -> None:
        theirs, ours = getattr(self.given, "observation_space", None), self.env.observation_space
        if self.mdp is not None and not self._asks_normalized:
            _ = self.played  # for which `exact` refuses a model that does not fit
        elif theirs is not None and ours.shape is not None and theirs.shape != ours.shape:
            raise ValueError(f"The model was built for the observations {theirs}, not for {ours}")

    def _asked(self, name: str, *options: Any) -> Any:
        """That method's answers for every state, or None if the model has no such method."""
        method = getattr(adapter_of(self.given) or self.given, name, None)
        return method and self._batched(lambda batch: method(batch, *options))

    def _batched(self, ask: Callable[[np.ndarray], Any]) -> Any:
        observations, seen = self.placement.observations, self.normalize or (lambda raw: raw)
        parts = [
            ask(seen(batched(self.env.observation_space, each)))
            for each in np.split(observations, range(_BATCH, len(observations), _BATCH))
        ]
        return None if parts[0] is None else np.concatenate(parts)
