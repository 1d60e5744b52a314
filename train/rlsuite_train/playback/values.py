"""Showing what a model believes about states: their values, its actions, and its visits."""

from typing import Any

import numpy as np

from gym_rlsuite.rendering.viewer import Viewer
from rlsuite_agents.sb3_policy import SB3Policy

_BATCH = 4096


def set_overlays(viewer: Viewer, model: Any) -> None:
    """Give a grid's or a maze's viewer the model's values, policy and visits. Others take none."""
    if mdp := getattr(viewer.env, "mdp", None):
        observations, rows, n_rows = mdp.observations, mdp.rows, mdp.n_rows
    elif lattice := getattr(viewer.env, "lattice", None):
        observations = lattice.positions.astype(np.float32)
        rows, n_rows = np.arange(len(observations)), len(observations)
    else:
        return

    def by_row(parts: list[np.ndarray]) -> np.ndarray:
        table = np.zeros((n_rows, *parts[0].shape[1:]), parts[0].dtype)
        table[rows] = np.concatenate(parts)
        return table

    batches = np.split(observations.copy(), range(_BATCH, len(observations), _BATCH))
    viewer.set_overlays(
        by_row([SB3Policy(model).state_values(batch) for batch in batches]),
        by_row([model.predict(batch, deterministic=True)[0] for batch in batches]),
        model.visits.sum(axis=1) if hasattr(model, "visits") else None,
    )
