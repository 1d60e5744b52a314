"""Asking any kind of policy what it does in every state."""

import contextlib
import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from gym_rlsuite.exact.asking import HISTORY, ask_all, ask_users_code
from gym_rlsuite.exact.naming import weights_by_name
from gym_rlsuite.mdp import FiniteMDP
from gym_rlsuite.rollout import takes_masks
from gym_rlsuite.rows import batched, by_labels, from_grid, is_numbered
from gym_rlsuite.stock import replaced_method

ADAPTERS = {"stable_baselines3": "rlsuite_agents.sb3_policy:SB3Policy"}
"""By library, what makes a `Policy` of its models. Each is imported when such a model comes."""


class Policy(Protocol):
    """What a model can tell beyond `predict`. Observations come in batches."""

    def action_probabilities(self, observations: np.ndarray, deterministic: bool) -> np.ndarray:
        """(observations, actions). It is also given `action_masks`, if it takes them."""

    def state_values(self, observations: np.ndarray) -> np.ndarray:
        """The model's own estimate of each observation's value."""


class Model(Protocol):
    def predict(self, *arguments: Any, **options: Any) -> Any:
        """The action for an observation, alone or in SB3's pair."""


PolicyLike = Model | Policy | Callable[[Any], Any] | Mapping[Any, Any] | ArrayLike
"""What `exact` takes as a policy: a model, a function or a dict by observation, or an array."""


class Adapter(Policy, Protocol):
    """Makes a `Policy` of another library's model."""

    def why_no_table(self, mdp: FiniteMDP) -> str | None:
        """Why asking the model about each of these states would misdescribe it."""

    def saw_normalized(self, mdp: FiniteMDP | None = None) -> bool:
        """Whether the model was trained on observations that a `VecNormalize` had changed."""


def adapter_of(model: object) -> Adapter | None:
    """The `Adapter` of a model from a library in `ADAPTERS`."""
    for cls in type(model).__mro__:
        if name := ADAPTERS.get(cls.__module__.partition(".")[0]):
            return pkgutil.resolve_name(name)(model)
    return None


class Choices(NamedTuple):
    """By state, some actions and their probabilities: one column, or one for every action."""

    actions: np.ndarray
    weights: np.ndarray


def choices_for(policy: np.ndarray) -> Choices:
    """The choices of a policy that has one action, counted from 0, for each state."""
    return Choices(policy.reshape(-1, 1).astype(np.int64, copy=False), np.ones((len(policy), 1)))


def choices_of(policy: PolicyLike, mdp: FiniteMDP, deterministic: bool) -> Choices:
    """What a model, a function or an array by row does in each state of `mdp`."""
    answers = _answers(policy, mdp, deterministic)
    if answers.dtype.kind not in "biuf":
        raise ValueError(f"A policy must give numbers, not {answers.dtype} like {answers[0]!r}")
    if answers.shape == (mdp.n_states, mdp.n_actions) and (mdp.n_actions > 1 or answers.all()):
        return _from_probabilities(answers.astype(float), mdp)
    if answers.size != mdp.n_states:
        raise ValueError(
            f"A policy must give one action or {mdp.n_actions} probabilities for an observation, "
            f"not an array of shape {answers.shape[1:]}"
        )
    return _from_actions(answers.ravel(), mdp)


def _from_actions(actions: np.ndarray, mdp: FiniteMDP) -> Choices:
    first, last = mdp.first_action, mdp.first_action + mdp.n_actions - 1
    is_valid = (actions >= first) & (actions <= last)
    if actions.dtype.kind == "f":
        is_valid &= actions == np.floor(actions)
    if not is_valid.all():
        state = is_valid.argmin()
        raise ValueError(
            f"The action must be an integer from {first} to {last}, but the policy gives "
            f"{actions[state]} for the observation {mdp.observations[state]}"
        )
    return choices_for(actions.astype(np.int64) - first)


def _from_probabilities(weights: np.ndarray, mdp: FiniteMDP) -> Choices:
    totals = weights.sum(axis=1, keepdims=True)
    is_valid = ((weights >= 0) & (abs(totals - 1) < 1e-4)).all(axis=1)  # float32 is common
    if not is_valid.all():
        state = is_valid.argmin()
        raise ValueError(
            f"Probabilities must be at least 0 and sum to 1, but the policy gives {weights[state]} "
            f"for the observation {mdp.observations[state]}. For a Q-table, pass argmax(axis=1)"
        )
    actions = np.tile(np.arange(mdp.n_actions), (mdp.n_states, 1))
    return Choices(actions, np.ascontiguousarray(weights / totals))


def _answers(policy: Any, mdp: FiniteMDP, deterministic: bool) -> np.ndarray:
    """An action, or probabilities, for each state."""
    if any(hasattr(policy, name) for name in ("predict", "action_probabilities")):
        _check_model(policy, mdp)
        return _ask_model(policy, mdp, deterministic)
    has_names = mdp.state_names or mdp.action_names
    if has_names and hasattr(policy, "sort_index") and policy.ndim == 1:
        policy = policy.to_dict()
    if isinstance(policy, Mapping) and mdp.observations.dtype != object:
        return weights_by_name(dict(policy), mdp)  # a default would hide keys of another form
    if has_names and callable(policy):
        return weights_by_name(policy, mdp)
    if callable(policy):
        return ask_users_code(
            policy, lambda states: _ask_singly(policy, mdp, states, None), mdp, False
        )
    table = by_labels(policy, mdp.state_names, mdp.action_names)
    sizes = tuple(np.ravel(getattr(mdp.observation_space, "nvec", mdp.n_rows)))
    if table.shape in (sizes, (*sizes, mdp.n_actions)):  # an axis per part of the observation
        table = table.reshape(mdp.n_rows, -1)
    if table.shape not in ((mdp.n_rows,), (mdp.n_rows, 1), (mdp.n_rows, mdp.n_actions)):
        if (by_state := from_grid(table, mdp.observation_space, mdp.observations)) is not None:
            return by_state
        given = f"shape {table.shape}" if table.ndim else f"a {type(policy).__name__}"
        raise ValueError(
            f"A policy is a model with predict(), a function of one observation, or an array of "
            f"shape ({mdp.n_rows},) of actions or ({mdp.n_rows}, {mdp.n_actions}) of "
            f"probabilities, with rows in np.ravel_multi_index order; not {given}"
        )
    return table[mdp.rows]


def _check_model(model: Any, mdp: FiniteMDP) -> None:
    name = type(model).__name__
    theirs, ours = getattr(model, "observation_space", None), mdp.observation_space
    if theirs is not None and not _fits(theirs, ours):
        raise ValueError(
            f"{name} was built for the observations {theirs}, but this env's are {ours}. "
            f"If that is because it stacks frames, it {HISTORY}"
        )
    are_boxes = isinstance(theirs, spaces.Box) and isinstance(ours, spaces.Box)
    if are_boxes and not np.allclose([theirs.low, theirs.high], [ours.low, ours.high]):  # type: ignore[union-attr,attr-defined]
        raise ValueError(
            f"{name} was built for the observations {theirs}, but this env's are {ours}. Wrap the "
            "env as in training, or pass lambda obs: model.predict(obs, deterministic=True)"
        )
    actions = getattr(model, "action_space", None)
    found = getattr(actions, "n", None), getattr(actions, "start", 0)
    if actions is not None and found != (mdp.n_actions, mdp.first_action):
        raise ValueError(f"{name} was built for {actions}, not for {mdp.n_actions} actions")
    if (adapter := adapter_of(model)) and (reason := adapter.why_no_table(mdp)):
        raise ValueError(f"{name} {reason}")


def _fits(theirs: spaces.Space, ours: spaces.Space) -> bool:
    if isinstance(ours, spaces.Box):
        return theirs.shape == ours.shape
    return isinstance(ours, spaces.Tuple) or theirs == ours  # SB3 sees a Tuple flattened


def _ask_model(model: Any, mdp: FiniteMDP, deterministic: bool) -> np.ndarray:
    # Rows alone say nothing of masks, nor of which maze a table was made for.
    rows_suffice = mdp.action_mask is None and is_numbered(mdp.observation_space)
    if deterministic and rows_suffice and _has_shortcut(model, "greedy_actions"):
        return np.asarray(model.greedy_actions(mdp.rows)) + mdp.first_action
    ask: Callable[..., np.ndarray]
    if deterministic and not _has_shortcut(model, "action_probabilities"):
        # A batch has the form of the space, which only a library's model is sure to take alike.
        tries_batch = mdp.given_observations is None or adapter_of(model) is not None
        method, ask = model.predict, functools.partial(_predictions, tries_batch=tries_batch)
    elif method := probabilities_method(model):
        ask = _probabilities
    else:
        raise ValueError(
            f"{type(model).__name__} does not tell the probabilities of its actions. Use "
            "deterministic=True, or give it action_probabilities(observations, deterministic)"
        )
    masks = mdp.action_mask if takes_masks(model, method) else None

    def about(states: np.ndarray) -> np.ndarray:
        keywords = {} if masks is None else {"action_masks": masks[states]}
        return ask(method, mdp, states, deterministic, keywords)

    if not replaced_method(model, ["predict", "action_probabilities"]):
        return ask_all(about, mdp)
    return ask_users_code(
        model, about, mdp, is_greedy=ask is not _probabilities and _knows_option(method)
    )


def probabilities_method(model: Any) -> Callable[..., Any] | None:
    """The model's own `action_probabilities` if that holds, or else its adapter's."""
    if _has_shortcut(model, "action_probabilities"):
        return model.action_probabilities
    return adapter.action_probabilities if (adapter := adapter_of(model)) else None


def _has_shortcut(model: Any, name: str) -> bool:
    """Whether `model` has that method, and no newer `predict` that it would bypass."""
    if replaced_method(model, ["predict"]) and not replaced_method(model, [name]):
        return False
    for namespace in (getattr(model, "__dict__", {}), *map(vars, type(model).__mro__)):
        if name in namespace or "predict" in namespace:
            return name in namespace
    return hasattr(model, name)


def _probabilities(
    method: Callable[..., Any],
    mdp: FiniteMDP,
    states: np.ndarray,
    deterministic: bool,
    masks: dict[str, np.ndarray],
) -> np.ndarray:
    return np.asarray(method(_batch(mdp, states), deterministic, **masks))


def _batch(mdp: FiniteMDP, states: np.ndarray) -> Any:
    return batched(mdp.observation_space, mdp.observations.take(states, axis=0))


def _predictions(
    predict: Callable[..., Any],
    mdp: FiniteMDP,
    states: np.ndarray,
    deterministic: bool,
    masks: dict[str, np.ndarray],
    tries_batch: bool,
) -> np.ndarray:
    if _knows_option(predict):
        predict = functools.partial(predict, deterministic=deterministic)
    if tries_batch:  # a predict that takes none can fail in any way. Real faults recur singly
        with contextlib.suppress(Exception):
            answer = predict(_batch(mdp, states), **masks)
            if (actions := np.asarray(_action_in(answer))).shape == states.shape:
                return actions
    return _ask_singly(predict, mdp, states, masks.get("action_masks"))


def _ask_singly(
    ask: Callable[..., Any], mdp: FiniteMDP, states: np.ndarray, masks: np.ndarray | None
) -> np.ndarray:
    each = map(mdp.observation, states.tolist())
    if masks is None:
        answers = list(map(ask, each))
    else:
        answers = [ask(seen, action_masks=mask) for seen, mask in zip(each, masks, strict=True)]
    if hasattr(answers[0], "sort_index"):
        answers = [by_labels(answer, mdp.action_names) for answer in answers]
    return np.array(list(map(_action_in, answers)))


def _action_in(answer: Any) -> Any:
    """The action of SB3's (action, recurrent state), or `answer` if it is no such pair."""
    if not (isinstance(answer, tuple) and len(answer) == 2) or isinstance(answer[1], float):
        return answer
    if answer[1] is not None:
        raise ValueError(f"This policy returns a recurrent state: it {HISTORY}")
    return answer[0]


def _knows_option(predict: Callable[..., Any]) -> bool:
    """Whether it can be told not to explore."""
    return not {"deterministic", "kwargs"}.isdisjoint(inspect.signature(predict).parameters)
