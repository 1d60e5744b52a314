"""The built-in tracks, and users' own."""

from pathlib import Path

from gym_rlsuite import checks
from gym_rlsuite.grids.grid import Grid
from gym_rlsuite.grids.legend import Legend
from gym_rlsuite.grids.reader import GridSource, read_grid

BUILT_IN = {name: Path(__file__).parent / "tracks" / f"{name}.txt" for name in (*"LRO", "turn")}


def load_track(track: GridSource, legend: Legend = None) -> Grid:
    """The track with this built-in name, in this file, or of these rows."""
    if isinstance(track, str):
        if track in BUILT_IN:
            track = BUILT_IN[track]
        elif track.isalnum() and len(track) < 100 and not Path(track).exists():
            raise ValueError(
                f"The track {track!r} is neither a file nor built in. "
                + checks.suggestion(track, BUILT_IN)
            )
    return read_grid(track, "track", legend)
