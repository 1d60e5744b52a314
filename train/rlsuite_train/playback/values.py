"""What any model believes about states: their values, its actions, and its visits."""

from typing import Any

import numpy as np
import torch

from gym_rlsuite.rendering.viewer import Viewer
from rlsuite_agents.td.policy import ValuePolicy

_BATCH = 4096


def state_values(model: Any, observations: np.ndarray) -> np.ndarray:
    """The critic's value of each observation, or else that of its best action."""
    if hasattr(model, "state_values"):
        return np.asarray(model.state_values(observations))
    if isinstance(model.policy, ValuePolicy):
        return model.policy.batch_values(observations)[0].max(axis=1)
    model.policy.set_training_mode(False)
    with torch.no_grad():
        values = _network_values(model.policy, model.policy.obs_to_tensor(observations)[0])
    return values.reshape(len(observations), -1).mean(dim=1).cpu().numpy()


def _network_values(policy: Any, observations: Any) -> torch.Tensor:
    """For each observation, one estimate or several."""
    if hasattr(policy, "predict_values"):
        return policy.predict_values(observations)
    if hasattr(policy, "quantile_net"):
        return policy.quantile_net(observations).mean(dim=1).amax(dim=1)
    if hasattr(policy, "q_net"):
        return policy.q_net(observations).amax(dim=1)
    critics = policy.critic(observations, policy.actor(observations, deterministic=True))
    return torch.cat(critics, dim=1) if isinstance(critics, tuple) else critics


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
        by_row([state_values(model, batch) for batch in batches]),
        by_row([model.predict(batch, deterministic=True)[0] for batch in batches]),
        model.visits.sum(axis=1) if hasattr(model, "visits") else None,
    )
