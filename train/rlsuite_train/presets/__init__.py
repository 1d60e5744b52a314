"""Good settings as data, in a TOML file for each algorithm.

The top of a file holds the defaults. Each `[env."PATTERN"]` table whose shell-style pattern matches
the id then goes over them, in the file's order. Either may hold:

- `steps`, or `steps_per_state` for an env with an exact model of any size;
- `settings`, the agent's keywords, with "none" for None;
- `wrappers` and `callbacks` for training only, as `Name = { keyword = value }`.

Last come the `[[when]]` tables, for envs whose arguments matter. Each has an `env` pattern, and may
ask for `least_states` and `least_time_limit`. `include` names a file whose such tables come first.
"""

import fnmatch
import math
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from gym_rlsuite import checks

WRAPPERS = {"ShrinkingTimeLimit": "gym_rlsuite.wrappers:ShrinkingTimeLimit"}
CALLBACKS = {
    name: f"rlsuite_agents:{name}" for name in ("CountBonusCallback", "GreedyTestCallback")
}
"""One that takes an `eval_env` is given a fresh, bare env."""

_DEFAULT_STEPS, _MOST_STEPS = 100_000, 1_000_000_000


class Preset(NamedTuple):
    steps: int
    settings: dict[str, Any]
    wrappers: dict[str, dict[str, Any]]
    callbacks: dict[str, dict[str, Any]]


def preset_for(algo: str, env_id: str, n_states: int = 0, time_limit: int | None = None) -> Preset:
    """`n_states` is the size of the env's exact model, if it has one."""
    defaults = _read(algo)
    by_pattern, name = defaults.pop("env", {}), env_id.rpartition(":")[2]
    layers = [layer for pattern, layer in by_pattern.items() if fnmatch.fnmatchcase(name, pattern)]
    included = _read(defaults.pop("include", "")).get("when", [])
    layers += [
        layer
        for layer in (*included, *defaults.pop("when", []))
        if fnmatch.fnmatchcase(name, layer.pop("env"))
        and n_states >= layer.pop("least_states", 0)
        and (time_limit or math.inf) >= layer.pop("least_time_limit", 0)
    ]
    preset = Preset(_DEFAULT_STEPS, {}, {}, {})
    for layer in (defaults, *layers):
        preset = _with_layer(preset, layer, n_states)
    return preset


def _read(name: str) -> dict[str, Any]:
    path = Path(__file__).with_name(f"{name}.toml")
    return tomllib.loads(path.read_text("utf-8")) if path.exists() else {}


def _with_layer(preset: Preset, layer: dict[str, Any], n_states: int) -> Preset:
    for key in layer:
        checks.choice("preset key", key, [*Preset._fields, "steps_per_state"])
    scaled = int(float(f"{layer.get('steps_per_state', 0) * n_states:.1e}"))  # two digits
    steps = max(layer.get("steps", 0), min(scaled, _MOST_STEPS)) or preset.steps
    settings = layer.get("settings", {})
    return Preset(
        int(steps),
        preset.settings | {key: None if each == "none" else each for key, each in settings.items()},
        preset.wrappers | layer.get("wrappers", {}),
        preset.callbacks | layer.get("callbacks", {}),
    )
