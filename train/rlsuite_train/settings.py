"""An agent's settings as plain data: merging them, checking them, and making keywords of them."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.utils import LinearSchedule

from gym_rlsuite import checks
from rlsuite_agents.core.settings import checked, refuse_unknown, setting_names
from rlsuite_agents.files.allowed import CLASSES
from rlsuite_agents.probes.agents import policy_name
from rlsuite_train.algorithms import Algorithm
from rlsuite_train.options import parse_value

_EPSILON_KEYS = tuple(
    f"exploration_{each}" for each in ("initial_eps", "final_eps", "fraction", "decay")
)
_RIVALS = {"epsilon": _EPSILON_KEYS, "exploration_fraction": ["exploration_decay"]}
"""By setting, the others that would leave it without effect."""
_CLASS_KEYS = ("activation_fn", "features_extractor_class", "optimizer_class")
_SCHEDULE_KEYS = ("learning_rate", "clip_range", "clip_range_vf")
_COUNTS_FROM_ONE = ("batch_size", "buffer_size", "n_epochs", "n_steps", "target_update_interval")


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A plain key replaces a whole setting, and a dotted key one entry of it."""
    result = copy.deepcopy(dict(base))
    for path, value in changes.items():
        *parents, last = path.split(".")
        table = result
        for key in parents:
            if not isinstance(inner := table.get(key), dict):
                table[key] = {"kind": inner} if isinstance(inner, str) else {}
            table = table[key]
        table[last] = copy.deepcopy(value)
    return result


def keywords_for(
    algorithm: Algorithm, settings: Mapping[str, Any], space: spaces.Space
) -> dict[str, Any]:
    """The constructor's keywords, its policy included."""
    agent_class = algorithm.maker
    if taken := {"env", "seed", "_init_setup_model"} & settings.keys():
        raise ValueError(f"{taken.pop()} is no setting: the command has an option for it")
    if algorithm.is_plain:
        for key in settings:
            checks.choice("setting", key, algorithm.setting_names())
        return copy.deepcopy(dict(settings))
    refuse_unknown(agent_class, settings)
    policy = policy_name(agent_class, space, settings.get("features") is not None)
    keywords = {"policy": policy} | _resolved(settings)
    checks.choice("policy", keywords["policy"], agent_class.policy_aliases)
    if algorithm.is_stock:
        defaults = inspect.signature(agent_class).parameters
        for key, value in keywords.items():
            keywords[key] = _checked_stock(key, value, getattr(defaults.get(key), "default", None))
        _check_policy_keys(agent_class.policy_aliases[keywords["policy"]], keywords)
        if keywords["policy"] == "MlpPolicy" and "device" in algorithm.setting_names():
            keywords.setdefault("device", "cpu")  # too small to gain from a GPU
    return keywords


def over_preset(
    algorithm: Algorithm, preset: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """What is given replaces the preset's rivals. SB3's own agents take `epsilon` as a schedule."""
    names = algorithm.setting_names()
    chosen = [key for key, value in given.items() if value is not None]
    rivals = {rival for key in chosen for rival in _RIVALS.get(key, ())}
    preset = {key: value for key, value in preset.items() if key in names and key not in rivals}
    if "epsilon" in chosen and "epsilon" not in names and _EPSILON_KEYS[0] in names:
        flat = dict.fromkeys(_EPSILON_KEYS[:2], given["epsilon"])
        given = flat | {key: value for key, value in given.items() if key != "epsilon"}
    return merged(preset, given)


def takes(algorithm: Algorithm) -> list[str]:
    """The names that `--set` may give."""
    names = algorithm.setting_names()
    return [*names, "epsilon"] if _EPSILON_KEYS[0] in names else names


def _resolved(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _object_for(key, value) for key, value in settings.items()}


def _object_for(key: str, value: object) -> Any:
    match value:
        case dict():
            return _resolved(value)
        case str() if key in _CLASS_KEYS:
            return CLASSES[checks.choice(key, value, CLASSES)]
        case str() if key in _SCHEDULE_KEYS and value.startswith("lin_"):  # as RL Zoo writes it
            return LinearSchedule(checks.number(key, parse_value(value[4:]), 0), 0.0, 1.0)
        case list() if key == "train_freq":
            return tuple(value)
    return copy.deepcopy(value)


def _check_policy_keys(policy_class: type, keywords: Mapping[str, Any]) -> None:
    given = keywords.get("policy_kwargs") or {}
    if not isinstance(given, dict):
        raise ValueError("policy_kwargs is set by entry, as in policy_kwargs.net_arch=[64,64]")
    known = set(setting_names(policy_class)) - {"observation_space", "action_space", "lr_schedule"}
    for key in given:
        checks.choice("entry of policy_kwargs", key, sorted(known))


def _checked_stock(key: str, value: object, default: Any) -> Any:
    """Stable-Baselines3 checks little itself: gamma=1.5 would train in silence."""
    if key in _COUNTS_FROM_ONE:
        return checks.integer(key, value, 1)
    if key in ("gamma", "learning_rate", "verbose") or key.startswith("exploration_"):
        return checked(key, value)
    if isinstance(default, bool):
        return checks.choice(key, value, [True, False])
    if isinstance(default, int | float) and not isinstance(value, LinearSchedule | tuple):
        is_count = isinstance(default, int) and key != "max_grad_norm"
        return checks.integer(key, value, -1) if is_count else checks.number(key, value, 0)
    return value
