"""Training and acting from Python, on either back end and with any replay buffer."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecNormalize

from gym_rlsuite.jit import Compiled, compiled, pin, unpin
from gym_rlsuite.stock import replaced_method
from rlsuite_agents.core.learner import BAD_LOSS
from rlsuite_agents.deep.buffer import PrioritizedReplayBuffer
from rlsuite_agents.deep.dense.backend import DenseBackend
from rlsuite_agents.deep.masking import forbidden_by
from rlsuite_agents.deep.packing import Packing
from rlsuite_agents.deep.replay import Batch
from rlsuite_agents.deep.routine import GREEDY, Routine
from rlsuite_agents.deep.torch_backend import TorchBackend

SAMPLING_METHODS = ("sample", "_get_samples", "update_priorities", "normalize", "to_torch")

Backend = DenseBackend | TorchBackend


class Trainer:
    """Moves batches and observations between the buffer, the routine and a back end.

    :param before_update: runs before each group of `gradient_steps` updates.
    """

    def __init__(
        self,
        backend: Backend,
        routine: Routine,
        buffer: Any,
        normalizer: VecNormalize | None,
        before_update: Callable[[], None],
    ) -> None:
        self.backend, self.routine, self.buffer = backend, routine, buffer
        self.normalizer, self.before_update = normalizer, before_update
        self.packing = Packing(backend.plan.policy.observation_space)
        self.acting_views = self.packing.views(backend.acting_rows)

    def choose_actions(self, warms_up: bool) -> np.ndarray:
        """For the observations in `acting_views` and the routine's masks, counted from 0."""
        actions = self.routine.actions
        if self._explore(warms_up):
            self.backend.acting_forbidden[:] = self.routine.forbidden
            np.copyto(actions, self.backend.greedy_actions(), where=actions == GREEDY)
        return actions

    def train(self, updates: int) -> int:
        """At the optimizer's learning rate. Return 0, or a fault."""
        buffer, batch, errors = self.buffer, self.backend.batch, self.backend.errors
        is_ours = isinstance(buffer, PrioritizedReplayBuffer)
        is_compiled = is_ours and not replaced_method(buffer, SAMPLING_METHODS)
        self.before_update()
        for earlier in range(updates):
            samples: Any = (self._draw if is_compiled else self._sample)(batch)
            if math.isnan(loss := self.backend.update()):
                return BAD_LOSS
            if hasattr(samples, "indices") and hasattr(buffer, "update_priorities"):
                buffer.update_priorities(samples.indices, errors.copy())
            self._close_update(batch.slots, errors, is_compiled, loss, earlier)
        return 0

    def _draw(self, batch: Batch) -> None:
        self._draw_batch(batch)
        if self.normalizer:
            self.buffer.normalize(batch, self.normalizer)

    def _sample(self, batch: Batch) -> Any:
        """Through the buffer's own `sample`, as SB3 calls it."""
        buffer, size = self.buffer, len(batch.actions)
        if is_ours := isinstance(buffer, PrioritizedReplayBuffer):
            first_beta, buffer.beta = buffer.beta, float(self.routine.beta())
        try:
            samples = buffer.sample(size, env=self.normalizer)
        finally:
            if is_ours:
                buffer.beta = first_beta
        if len(samples.actions) != size:
            raise ValueError(
                f"The buffer was asked for {size} samples, and gave {len(samples.actions)}"
            )

        def column(name: str, default: Any = None) -> Any:
            values = getattr(samples, name, None)
            return default if values is None else np.ravel(_on_host(values))

        for rows, observations in zip(
            batch[:2], (samples.observations, samples.next_observations), strict=True
        ):
            on_host = _on_host(observations)
            self.packing.write(self.packing.views(rows), ..., on_host)
        batch.actions[:] = column("actions") - buffer.action_space.start
        if not ((batch.actions >= 0) & (batch.actions < self.routine.n_actions)).all():
            raise ValueError(f"The buffer gave an action that is not in {buffer.action_space}")
        batch.rewards[:], batch.weights[:] = column("rewards"), column("weights", 1.0)
        batch.discounts[:] = (1 - column("dones")) * column("discounts", self.routine.replay.gamma)
        masks = getattr(samples, "next_action_masks", None) if self.routine.uses_masks else None
        if masks is None and self.routine.uses_masks and self.routine.saw_masks[0]:
            raise ValueError(
                f"The env has action masks, but the samples of a {type(buffer).__name__} have no "
                "next_action_masks, which targets need: use the default buffer, or "
                "action_masking=False"
            )
        shape = batch.forbidden.shape
        batch.forbidden[:] = False if masks is None else forbidden_by(_on_host(masks), *shape)
        return samples

    def bound(self, entry: Compiled, *arguments: Any) -> Any:
        """A compiled function with the routine as its first argument, for arguments like these."""
        return functools.partial(entry.specialise(self._pinned, *arguments), self._pinned)

    @functools.cached_property
    def _pinned(self) -> Routine:
        return pin(self.routine)

    @functools.cached_property
    def _explore(self) -> Callable[[bool], bool]:
        return self.bound(_explore, False)

    @functools.cached_property
    def _draw_batch(self) -> Callable[[Batch], None]:
        return self.bound(_draw_batch, self.backend.batch)

    @functools.cached_property
    def _close_update(self) -> Callable[..., None]:
        return self.bound(
            _close_update, self.backend.batch.slots, self.backend.errors, True, 0.0, 0
        )


def _on_host(values: Any) -> Any:
    if isinstance(values, dict):
        return {key: _on_host(part) for key, part in values.items()}
    return torch.as_tensor(values).numpy(force=True)


@compiled
def _explore(routine: Routine, warms_up: bool) -> bool:
    return unpin(routine).explore(warms_up)


@compiled
def _draw_batch(routine: Routine, batch: Batch) -> None:
    unpin(routine).draw_batch(batch)


@compiled
def _close_update(
    routine: Routine, slots: np.ndarray, errors: np.ndarray, drew: bool, loss: float, earlier: int
) -> None:
    routine = unpin(routine)
    if drew:
        routine.replay.reprioritize(slots, errors)
    routine.count_update(loss, earlier)
