"""Good settings as data, in a TOML file for each algorithm.

The top of a file holds the defaults. Each `[env."PATTERN"]` table whose shell-style pattern matches
the id then goes over them, in the file's order. Either may hold:

- `steps`, or `steps_per_state` for an env with an exact model of any size;
- `settings`, the agent's keywords, with "none" for None;
- `wrappers` and `callbacks` for training only, as `Name = { keyword = value }`.
"""

import fnmatch
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from gym_rlsuite import checks

WRAPPERS = {"ShrinkingTimeLimit": "gym_rlsuite.wrappers:ShrinkingTimeLimit"}
CALLBACKS = {"GreedyTestCallback": "rlsuite_agents:GreedyTestCallback"}
"""Each takes a fresh, bare env as its first argument."""

_DEFAULT_STEPS, _MOST_STEPS = 100_000, 1_000_000_000


class Preset(NamedTuple):
    steps: int
    settings: dict[str, Any]
    wrappers: dict[str, dict[str, Any]]
    callbacks: dict[str, dict[str, Any]]


def preset_for(algo: str, env_id: str, n_states: int = 0) -> Preset:
    """`n_states` is the size of the env's exact model, if it has one."""
    path = Path(__file__).with_name(f"{algo}.toml")
    defaults = tomllib.loads(path.read_text("utf-8")) if path.exists() else {}
    by_pattern, name = defaults.pop("env", {}), env_id.rpartition(":")[2]
    layers = [layer for pattern, layer in by_pattern.items() if fnmatch.fnmatchcase(name, pattern)]
    preset = Preset(_DEFAULT_STEPS, {}, {}, {})
    for layer in (defaults, *layers):
        preset = _with_layer(preset, layer, n_states)
    return preset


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
