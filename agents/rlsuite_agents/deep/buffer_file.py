"""A replay buffer in a file: the part that is filled, as plain arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
from stable_baselines3.common.buffers import BaseBuffer

from rlsuite_agents.deep.buffer import PrioritizedReplayBuffer, fill_tree
from rlsuite_agents.deep.replay import NONE
from rlsuite_agents.files import archive
from rlsuite_agents.files.archive import PathOrFile

_SUFFIX = ".pkl"  # the name that SB3's tools expect. There is no pickle inside
_ARGUMENTS = ("observation_space", "action_space", "n_envs", "alpha")
_OURS = {
    *("observation_space", "action_space", "packing", "device", "capacity", "n_envs"),
    *("buffer_size", "handle_timeout_termination", "_alpha", "beta", "n_steps", "gamma"),
    *("generator", "pool", "transitions", "forbidden", "newest", "tree"),
}
_MADE_AGAIN = ("device", "env", "goal_selection_strategy")


def save_buffer(buffer: BaseBuffer, path: PathOrFile) -> None:
    if not isinstance(buffer, PrioritizedReplayBuffer):
        other = {"class": type(buffer).__name__, "attributes": _attributes_of(buffer)}
        archive.write(path, "buffer", other, _SUFFIX)
        return
    pool, priorities = buffer.pool, buffer.priorities
    contents = {name: getattr(buffer, name) for name in ("capacity", *_ARGUMENTS)} | {
        "ledger": pool.ledger,
        "rows": pool.rows[: pool.ledger["touched_rows"][0]].view(np.uint32),
        "freed": pool.freed[: pool.ledger["freed_rows"][0]],
        "transitions": buffer.transitions[: len(priorities)],
        "forbidden": buffer.forbidden[: len(priorities)],
        "priorities": priorities,
        "newest": buffer.newest,
        "attributes": {name: each for name, each in vars(buffer).items() if _is_added(name)},
    }
    archive.write(path, "buffer", contents, _SUFFIX)


def load_buffer(path: PathOrFile, make_buffer: Callable[[int], Any] | None = None) -> Any:
    """`make_buffer(capacity)` gives an empty buffer of the class that the file should hold."""
    saved = archive.read(path, "buffer", _SUFFIX, psutil.virtual_memory().available)
    try:
        if "class" in saved:
            return _load_other(saved, make_buffer)
        arguments = {name: saved[name] for name in _ARGUMENTS}
        buffer = PrioritizedReplayBuffer(saved["capacity"], **arguments)
        _fill(buffer, saved)
        if make_buffer is not None and isinstance(own := make_buffer(1), PrioritizedReplayBuffer):
            added = {k: each for k, each in saved.get("attributes", {}).items() if _is_added(k)}
            vars(own).update(added | vars(buffer))
            return own
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"The buffer file is damaged: {error}") from error
    return buffer


def _is_added(name: str) -> bool:
    """Whether an attribute of our buffer is a user's."""
    return name not in _OURS and not hasattr(PrioritizedReplayBuffer, name)


def _attributes_of(buffer: BaseBuffer) -> dict[str, Any]:
    """Of one of SB3's buffers, or of a user's. Its constructor makes the rest again."""
    attributes = {name: each for name, each in vars(buffer).items() if name not in _MADE_AGAIN}
    if "infos" in attributes:  # HER keeps them in an array of objects
        attributes["infos"] = attributes["infos"].tolist()
    return attributes


def _load_other(saved: dict[str, Any], make_buffer: Callable[[int], Any] | None) -> Any:
    attributes = saved["attributes"]
    buffer = make_buffer and make_buffer(attributes["buffer_size"] * attributes["n_envs"])
    if type(buffer).__name__ != saved["class"]:
        raise ValueError(
            f"The file holds a {saved['class']}: give the model that replay_buffer_class"
        )
    if "infos" in attributes:
        attributes["infos"] = np.array(attributes["infos"], object)
    vars(buffer).update(
        {name: each for name, each in attributes.items() if not hasattr(type(buffer), name)}
    )
    return buffer


def _fill(buffer: PrioritizedReplayBuffer, saved: dict[str, Any]) -> None:
    pool = buffer.pool
    pool.ledger[:] = saved["ledger"]
    added, dropped, n_rows, n_freed, _ = pool.ledger[0].item()
    n_used = min(added, buffer.capacity)
    places = {
        "rows": pool.rows[:n_rows].view(np.uint32),
        "freed": pool.freed[:n_freed],
        "transitions": buffer.transitions[:n_used],
        "priorities": np.zeros(max(n_used, 0)),
        "newest": buffer.newest,
    }
    if "forbidden" in saved:  # older files have no masks, and so allow every action
        places["forbidden"] = buffer.forbidden[:n_used]
    for name, place in places.items():
        if saved[name].shape != place.shape:
            raise LookupError(f"its {name} have the shape {saved[name].shape}, not {place.shape}")
        place[...] = saved.pop(name)
    fits = 0 <= n_freed <= n_rows <= len(pool.rows) and 0 <= dropped <= added <= dropped + n_used
    if not (fits and _is_sound(buffer, np.arange(dropped, added), places["priorities"])):
        raise LookupError("its transitions do not fit together")
    fill_tree(buffer.tree, places["priorities"])


def _is_sound(
    buffer: PrioritizedReplayBuffer, arrivals: np.ndarray, priorities: np.ndarray
) -> bool:
    """Kernels check no bounds, so every index that a file gives them is checked here."""
    _, _, n_rows, n_freed, largest = buffer.pool.ledger[0].item()
    slots = arrivals % buffer.capacity
    held = buffer.transitions[slots]
    is_last = held["following"] == NONE
    links, open_ends = held[~is_last], buffer.newest[buffer.newest != NONE]
    owned = np.concatenate([held["row"], held["next_row"][is_last], buffer.pool.freed[:n_freed]])
    return bool(
        np.array_equal(np.sort(owned), np.arange(n_rows))
        and np.isin(links["following"], slots).all()
        and np.array_equal(buffer.transitions["row"][links["following"]], links["next_row"])
        and np.isin(open_ends, slots[is_last]).all()
        and len(set(open_ends)) == len(open_ends)
        and ((held["action"] >= 0) & (held["action"] < buffer.action_space.n)).all()
        and np.array_equal(np.flatnonzero(priorities), np.sort(slots))
        and ((priorities >= 0) & (priorities < np.inf)).all()
        and 0 < largest < np.inf
    )
