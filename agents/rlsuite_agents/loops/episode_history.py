"""A row for each training episode, in memory that stays flat."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from gym_rlsuite.jit import compiled
from rlsuite_agents.loops.rollout import EPISODE

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 20_000
COLUMNS = ("step", "return", "length", "success")
_MOST_WAITING = 1024


class EpisodeHistory:
    """Each row sums `width` episodes. When the rows run out, neighbours merge and that doubles.

    :param skipped: earlier episodes, of which a model file had no record.
    """

    def __init__(
        self,
        sums: np.ndarray | None = None,
        count: int = 0,
        width: int = 1,
        skipped: int = 0,
        most_rows: int = MOST_ROWS,
    ) -> None:
        self._sums = np.zeros((0, len(COLUMNS))) if sums is None else np.array(sums, float)
        self._count, self._width, self._skipped = count, width, skipped
        self._most_rows = most_rows // 2 * 2
        self._waiting: list[tuple[Any, ...]] = []
        if count < 0 or width < 1 or self._sums.shape != (self._n_rows(), len(COLUMNS)):
            raise LookupError("its history has the wrong shape")

    def add(self, info: dict[str, Any], step: int) -> None:
        """One episode, from the `info` of its last step."""
        episode, success = info.get("episode") or {}, info.get("is_success")
        success = np.nan if success is None else np.asarray(success, float).item()
        self._waiting.append((episode.get("r", np.nan), episode.get("l", 0), success, step, 0))
        if len(self._waiting) >= _MOST_WAITING:
            self._flush()

    def extend(self, episodes: np.ndarray) -> None:
        """An array of `EPISODE`s, in which a length of 0 stands for an unknown one."""
        self._flush()
        needed = min(self._n_rows() + len(episodes), self._most_rows)
        if len(self._sums) < needed:
            spare = np.zeros((min(2 * needed, self._most_rows) - len(self._sums), len(COLUMNS)))
            self._sums = np.concatenate([self._sums, spare])
        self._width = _add(self._sums, self._count, self._width, episodes)
        self._count += len(episodes)

    def means(self) -> np.ndarray:
        """(rows, `COLUMNS`)"""
        sizes = self.sizes()
        return self._sums[: len(sizes)] / sizes[:, None]

    def sizes(self) -> np.ndarray:
        """The episodes in each row."""
        self._flush()
        return np.minimum(self._count - np.arange(0, self._count, self._width), self._width)

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        means, sizes = self.means(), self.sizes()
        numbers = self._skipped + sizes.cumsum() - (0 if self._width == 1 else (sizes - 1) / 2)
        frame = pd.DataFrame(means, pd.Index(numbers, name="episode"), COLUMNS)
        is_known = frame["length"].notna()
        if len(frame) and not is_known.any():
            warnings.warn("Returns and lengths need a Monitor: use make_vec_env", stacklevel=3)
        is_whole = self._width == 1 and is_known.all()
        return frame.astype({"step": int, "length": int}) if is_whole else frame

    def as_plain_data(self) -> dict[str, Any]:
        self._flush()
        sums = self._sums[: self._n_rows()]
        return {"sums": sums, "count": self._count, "width": self._width, "skipped": self._skipped}

    def _flush(self) -> None:
        if waiting := self._waiting:
            self._waiting = []
            self.extend(np.array(waiting, EPISODE))

    def _n_rows(self) -> int:
        return -(-self._count // self._width)


@compiled
def _add(sums: np.ndarray, count: int, width: int, episodes: np.ndarray) -> int:
    """One by one, so that the sums do not depend on how a run was cut up. Return the width."""
    row, filled = divmod(count, width)
    for episode in episodes:
        if row >= len(sums):
            for merged in range(len(sums)):
                for column in range(sums.shape[1]):
                    first, has_pair = 2 * merged, 2 * merged + 1 < len(sums)
                    total = sums[first, column] + sums[first + 1, column] if has_pair else 0.0
                    sums[merged, column] = total
            row, width = len(sums) // 2, 2 * width
        is_known = episode["length"] > 0
        sums[row, 0] += episode["step"]
        sums[row, 1] += np.rint(episode["return"] * 1e6) / 1e6 if is_known else np.nan  # as Monitor
        sums[row, 2] += episode["length"] if is_known else np.nan
        sums[row, 3] += episode["success"]
        filled += 1
        if filled == width:
            row, filled = row + 1, 0
    return width
