"""Asking any kind of policy what it does in every state."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_rlsuite.mdp import FiniteMDP

_BATCH = 4096
_HISTORY = "depends on history, so no table by state describes it. Sample episodes instead"


class Choices(NamedTuple):
    """By state, some actions and their probabilities: one column, or one for every action."""

    actions: np.ndarray
    weights: np.ndarray


def choices_of(policy: Any, mdp: FiniteMDP, deterministic: bool) -> Choices:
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
    is_valid = (actions >= 0) & (actions < mdp.n_actions)
    if actions.dtype.kind == "f":
        is_valid &= actions == np.floor(actions)
    if not is_valid.all():
        state = is_valid.argmin()
        raise ValueError(
            f"The action must be an integer from 0 to {mdp.n_actions - 1}, but the policy gives "
            f"{actions[state]} for the observation {mdp.observations[state]}"
        )
    return Choices(actions.astype(np.int64).reshape(-1, 1), np.ones((mdp.n_states, 1)))


def _from_probabilities(weights: np.ndarray, mdp: FiniteMDP) -> Choices:
    totals = weights.sum(axis=1, keepdims=True)
    is_valid = ((weights >= 0) & (abs(totals - 1) < 1e-4)).all(axis=1)  # float32 is common
    if not is_valid.all():
        state = is_valid.argmin()
        raise ValueError(
            f"Probabilities must be at least 0 and sum to 1, but the policy gives {weights[state]} "
            f"for the observation {mdp.observations[state]}. Of a Q-table, pass argmax(axis=1)"
        )
    actions = np.tile(np.arange(mdp.n_actions), (mdp.n_states, 1))
    return Choices(actions, np.ascontiguousarray(weights / totals))


def _answers(policy: Any, mdp: FiniteMDP, deterministic: bool) -> np.ndarray:
    """An action, or probabilities, for each state."""
    if any(hasattr(policy, name) for name in ("predict", "action_probabilities")):
        _check_model(policy, mdp)
        return _ask_model(policy, mdp, deterministic)
    if callable(policy):
        return _ask_singly(policy, mdp, mdp.observations, None)
    table = np.asarray(policy)
    sizes = tuple(np.ravel(getattr(mdp.observation_space, "nvec", mdp.n_rows)))
    if table.shape in (sizes, (*sizes, mdp.n_actions)):  # an axis per part of the observation
        table = table.reshape(mdp.n_rows, -1)
    if table.shape not in ((mdp.n_rows,), (mdp.n_rows, 1), (mdp.n_rows, mdp.n_actions)):
        given = f"shape {table.shape}" if table.ndim else f"a {type(policy).__name__}"
        raise ValueError(
            f"A policy is a model with predict(), a function of one observation, or an array of "
            f"shape ({mdp.n_rows},) of actions or ({mdp.n_rows}, {mdp.n_actions}) of "
            f"probabilities, with rows in np.ravel_multi_index order; not {given}"
        )
    return table[mdp.rows]


def _check_model(model: Any, mdp: FiniteMDP) -> None:
    name = type(model).__name__
    if hasattr(getattr(model, "policy", model), "lstm_actor"):
        raise ValueError(f"{name} is recurrent: it {_HISTORY}")
    theirs, ours = getattr(model, "observation_space", None), mdp.observation_space
    if theirs is not None and not _fits(theirs, ours):
        raise ValueError(
            f"{name} was built for the observations {theirs}, but this env's are {ours}. "
            f"If that is because it stacks frames, it {_HISTORY}"
        )
    actions = getattr(model, "action_space", None)
    if actions is not None and getattr(actions, "n", None) != mdp.n_actions:
        raise ValueError(f"{name} was built for {actions}, not for {mdp.n_actions} actions")
    if isinstance(ours, spaces.Box) and _saw_normalized_observations(model, mdp):
        raise ValueError(
            f"{name} was trained under VecNormalize, so it would misread raw observations. Pass "
            "lambda obs: model.predict(vec_normalize.normalize_obs(obs), deterministic=True)"
        )


def _fits(theirs: spaces.Space, ours: spaces.Space) -> bool:
    if isinstance(ours, spaces.Box):
        return theirs.shape == ours.shape
    return isinstance(ours, spaces.Tuple) or theirs == ours  # SB3 sees a Tuple flattened


def _saw_normalized_observations(model: Any, mdp: FiniteMDP) -> bool:
    if (normalizer := getattr(model, "_vec_normalize_env", None)) is not None:
        return normalizer.norm_obs
    # A loaded model has lost its VecNormalize, but keeps the last observations that it saw.
    raw, seen = getattr(model, "_last_original_obs", None), getattr(model, "_last_obs", None)
    if raw is None or seen is None:
        return False
    states = {observation.tobytes() for observation in mdp.observations}
    if raw[0].tobytes() in states:
        return seen[0].tobytes() not in states
    return not all(map(model.observation_space.contains, seen))  # it knows another layout


def _ask_model(model: Any, mdp: FiniteMDP, deterministic: bool) -> np.ndarray:
    # Rows alone say nothing of masks, nor of which maze a table was made for.
    rows_suffice = mdp.action_mask is None and not isinstance(mdp.observation_space, spaces.Box)
    if deterministic and rows_suffice and _has_shortcut(model, "greedy_actions"):
        return np.asarray(model.greedy_actions(mdp.rows))
    if _has_shortcut(model, "action_probabilities"):
        return _in_batches(model.action_probabilities, mdp, _call, deterministic)
    if deterministic:
        return _in_batches(model.predict, mdp, _predict, True)
    network = getattr(model, "policy", model)
    if hasattr(network, "get_distribution"):
        network.set_training_mode(False)
        return _in_batches(network.get_distribution, mdp, _distribution, network)
    is_dqn = hasattr(network, "q_net") or hasattr(network, "quantile_net")
    if is_dqn and hasattr(model, "exploration_rate") and "Noisy" not in repr(network):
        greedy = np.eye(mdp.n_actions)[_in_batches(model.predict, mdp, _predict, True)]
        return (1 - model.exploration_rate) * greedy + model.exploration_rate / mdp.n_actions
    raise ValueError(
        f"{type(model).__name__} does not tell the probabilities of its actions. Use "
        "deterministic=True, or give it action_probabilities(observations, deterministic)"
    )


def _has_shortcut(model: Any, name: str) -> bool:
    """Whether `model` has that method, and no subclass has changed `predict` behind its back."""
    for cls in type(model).__mro__:
        if name in vars(cls) or "predict" in vars(cls):
            return name in vars(cls)
    return hasattr(model, name)


class _Batch(NamedTuple):
    mdp: FiniteMDP
    observations: np.ndarray
    masks: np.ndarray | None

    @property
    def keywords(self) -> dict[str, Any]:
        return {} if self.masks is None else {"action_masks": self.masks}


def _in_batches(
    method: Callable[..., Any], mdp: FiniteMDP, ask: Callable[..., np.ndarray], option: Any
) -> np.ndarray:
    """`ask(method, batch, option)` for all states. `method` gets masks only if it takes them."""
    masks = mdp.action_mask if _takes(method, "action_masks") else None
    answers = []
    for first in range(0, mdp.n_states, _BATCH):
        part = slice(first, first + _BATCH)
        allowed = None if masks is None else masks[part].copy()
        answers.append(ask(method, _Batch(mdp, mdp.observations[part].copy(), allowed), option))
    return np.concatenate(answers)


def _call(method: Callable[..., Any], batch: _Batch, deterministic: bool) -> np.ndarray:
    return np.asarray(method(batch.observations, deterministic, **batch.keywords))


def _distribution(method: Callable[..., Any], batch: _Batch, network: Any) -> np.ndarray:
    tensor, _ = network.obs_to_tensor(batch.observations)
    return method(tensor, **batch.keywords).distribution.probs.detach().cpu().numpy()


def _predict(predict: Callable[..., Any], batch: _Batch, deterministic: bool) -> np.ndarray:
    knows_option = _takes(predict, "deterministic") or _takes(predict, "kwargs")
    options = {"deterministic": deterministic} if knows_option else {}

    def ask(observations: Any, **masks: Any) -> Any:
        return predict(observations, **options, **masks)

    # A predict that takes no batch can fail in any way. A real fault shows again when asked singly.
    with contextlib.suppress(Exception):
        actions = np.asarray(_action_in(ask(batch.observations, **batch.keywords)))
        if actions.shape == (len(batch.observations),):
            return actions
    return _ask_singly(ask, batch.mdp, batch.observations, batch.masks)


def _ask_singly(
    ask: Callable[..., Any], mdp: FiniteMDP, observations: np.ndarray, masks: np.ndarray | None
) -> np.ndarray:
    each: Any = observations.tolist() if observations.ndim == 1 else observations.copy()
    if isinstance(mdp.observation_space, spaces.Tuple):
        each = map(tuple, observations.tolist())
    if masks is None:
        return np.array([_action_in(ask(observation)) for observation in each])
    pairs = zip(each, masks, strict=True)
    return np.array([_action_in(ask(seen, action_masks=mask)) for seen, mask in pairs])


def _action_in(answer: Any) -> Any:
    """The action of SB3's (action, recurrent state), or `answer` if it is no such pair."""
    if not (isinstance(answer, tuple) and len(answer) == 2) or isinstance(answer[1], float):
        return answer
    if answer[1] is not None:
        raise ValueError(f"This policy returns a recurrent state: it {_HISTORY}")
    return answer[0]


def _takes(function: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(function).parameters
