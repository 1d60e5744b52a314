"""The objectives of `objectives.py`, compiled.

`find_targets` follows the target network's pass. `find_deltas` follows the online network's, and
gives the loss, each transition's error, and the loss's derivative by each output.
"""

import math
from typing import NamedTuple

import numpy as np

from gym_rlsuite.jit import compiled, kernel, unpin
from rlsuite_agents.deep.objectives import td_target
from rlsuite_agents.deep.replay import Batch
from rlsuite_agents.mlp.numerics import ZERO, exp, total


class Passes(NamedTuple):
    """A batch, and what the networks made of it. Outputs are (heads, atoms, samples)."""

    batch: Batch
    next_actions: np.ndarray
    next_outputs: np.ndarray
    outputs: np.ndarray
    deltas: np.ndarray
    errors: np.ndarray
    step_info: np.ndarray


class Huber(NamedTuple):
    """`scale` * error ** 2 / 2 as far as `corner`, and a straight line from there."""

    corner: float
    scale: float


LOSSES = {"huber": Huber(1.0, 1.0), "squared": Huber(math.inf, 2.0)}


class TDLoss(NamedTuple):
    passes: Passes
    huber: Huber

    @compiled
    def find_targets(self) -> None:
        batch, next_actions, next_values, _, _, errors, _ = unpin(self).passes
        for k in range(len(errors)):
            next_value = next_values[next_actions[k], 0, k]
            errors[k] = -td_target(batch.rewards[k], batch.discounts[k], next_value)

    @compiled
    def find_deltas(self) -> None:
        (batch, _, _, values, deltas, errors, step_info), (corner, scale) = unpin(self)
        _clear(deltas)
        loss = 0.0
        for k in range(len(errors)):
            errors[k] += values[batch.actions[k], 0, k]
            weight = scale * batch.weights[k] / len(errors)
            clipped = max(min(errors[k], corner), -corner)
            deltas[batch.actions[k], 0, k] = weight * clipped
            loss += weight * clipped * (errors[k] - clipped / 2)
        step_info[0]["loss"] = loss


class CategoricalLoss(NamedTuple):
    """The KL divergence from the next distribution, shifted and projected on the atoms."""

    passes: Passes
    atoms: np.ndarray
    targets: np.ndarray  # (samples, atoms)
    probabilities: np.ndarray  # for one sample

    @compiled
    def find_targets(self) -> None:
        (batch, next_actions, logits, _, _, _, _), atoms, targets, probabilities = unpin(self)
        _clear(targets)
        last = len(atoms) - 1
        density = last / (np.float64(atoms[last]) - atoms[0])
        for k in range(len(targets)):
            _softmax(logits[next_actions[k], :, k], probabilities)
            for atom in range(len(atoms)):
                shifted = td_target(batch.rewards[k], batch.discounts[k], atoms[atom])
                place = (shifted - atoms[0]) * density
                if not math.isfinite(place):
                    targets[k, 0] = math.nan
                    break
                place = min(max(place, 0.0), last)
                below = min(int(place), last - 1)
                targets[k, below] += probabilities[atom] * (below + 1 - place)
                targets[k, below + 1] += probabilities[atom] * (place - below)

    @compiled
    def find_deltas(self) -> None:
        (batch, _, _, logits, deltas, errors, step_info), _, targets, probabilities = unpin(self)
        _clear(deltas)
        loss = 0.0
        for k in range(len(errors)):
            action, weight = batch.actions[k], batch.weights[k] / np.float32(len(errors))
            log_mass, divergence = _softmax(logits[action, :, k], probabilities), 0.0
            for atom in range(len(probabilities)):
                target = targets[k, atom]
                deltas[action, atom, k] = weight * (probabilities[atom] - target)
                if target != 0:
                    divergence += target * (math.log(target) - logits[action, atom, k] + log_mass)
            errors[k] = divergence
            loss += weight * divergence
        step_info[0]["loss"] = loss


@kernel
def _clear(array: np.ndarray) -> None:
    flat = array.reshape(-1)
    for index in range(len(flat)):
        flat[index] = ZERO


@kernel
def _softmax(logits: np.ndarray, out: np.ndarray) -> float:
    """Return the logarithm of the sum that it divides by."""
    largest = logits[0]
    for index in range(len(out)):
        out[index] = logits[index]
        largest = max(largest, out[index])
    for index in range(len(out)):
        out[index] = exp(out[index] - largest)
    mass = total(out)
    scale = np.float32(1 / mass)
    for index in range(len(out)):
        out[index] *= scale
    return largest + math.log(np.float64(mass))
