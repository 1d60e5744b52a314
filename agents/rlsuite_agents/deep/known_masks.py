"""The action masks of a finite env by observation, for a `predict` that is given none."""

import hashlib

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from gym_rlsuite.rows import batched
from gym_rlsuite.twins import inspect_env
from rlsuite_agents.core.memory import Memory
from rlsuite_agents.deep.packing import Observations, Packing


def learn_masks(memory: Memory, env: VecEnv) -> None:
    """Keep those of the env's exact model, if it has one, in place of any earlier env's."""
    memory.pop("mask_keys", None)
    memory.pop("masks", None)
    found = inspect_env(env)
    mdp = found.sub_envs[0].twin.mdp if found.sub_envs and not found.own_info else None
    if mdp is None or mdp.action_mask is None:
        return
    keys = _keys_of(
        Packing(env.observation_space), batched(mdp.observation_space, mdp.observations)
    )
    keys, places = np.unique(keys, return_inverse=True)
    masks = np.ones((len(keys), mdp.n_actions), bool)
    np.logical_and.at(masks, places, mdp.action_mask)  # where several states look alike
    is_known = masks.any(axis=1)
    memory["mask_keys"], memory["masks"] = keys[is_known], masks[is_known]


def known_masks(memory: Memory, packing: Packing, observations: Observations) -> np.ndarray | None:
    """A row for each observation. None unless all are known."""
    if not len(known := memory.get("mask_keys", ())):
        return None
    keys = _keys_of(packing, observations)
    places = np.searchsorted(known, keys) % len(known)
    return memory["masks"][places] if (memory["mask_keys"][places] == keys).all() else None


def _keys_of(packing: Packing, observations: Observations) -> np.ndarray:
    digests = (
        hashlib.blake2b(row, digest_size=8).digest() for row in packing.rows_of(observations)
    )
    return np.frombuffer(b"".join(digests), "<i8")
