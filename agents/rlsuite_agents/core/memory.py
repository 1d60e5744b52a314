"""A learner's arrays by name, which outlive one call of `learn()` and go into the model file."""

import numpy as np
from numpy.typing import DTypeLike


class Memory(dict[str, np.ndarray]):
    def array(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """The array of this name, made of zeros if it is new."""
        if name not in self:
            self[name] = np.zeros(shape, dtype)
        array = self[name]
        # Kernels check no bounds, so an array from a file or from other settings must not pass.
        if array.shape != shape or array.dtype != dtype:
            raise ValueError(
                f"The model's {name!r} has shape {array.shape} where its settings need {shape}. "
                "After changing a setting, start a new episode: force_reset=True."
            )
        return array

    def slots(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Like `array`, with a row for each slot of a `History`, which grows with `n_steps`."""
        if name in self and len(self[name]) < shape[0]:
            rings = self[name].reshape(len(self["times"]), -1, *shape[1:])
            copies = [rings] * (shape[0] // len(self[name]))
            self[name] = np.concatenate(copies, axis=1).reshape(-1, *shape[1:])
        return self.array(name, shape, dtype)

    def growing(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Like `array`, with at least `shape[0]` rows. Growing keeps the rows that it has."""
        kept = self.array(name, (len(self.get(name, ())), *shape[1:]), dtype)
        if len(kept) < shape[0]:
            self[name] = np.zeros((max(shape[0], 2 * len(kept)), *shape[1:]), dtype)
            self[name][: len(kept)] = kept
        return self[name]
