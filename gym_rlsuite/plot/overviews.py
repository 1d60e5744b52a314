"""`plot.overview`."""

from typing import Any

from matplotlib.figure import Figure

from gym_rlsuite.exact.envs import as_env
from gym_rlsuite.geometry import Shape
from gym_rlsuite.plot.canvas import FINE, panels_of
from gym_rlsuite.plot.policies import needs_chart, policy
from gym_rlsuite.plot.sources import EnvLike, placement_of
from gym_rlsuite.plot.style import styled, subplots
from gym_rlsuite.plot.value_maps import values


@styled()
def overview(env: EnvLike, source: object, *, shape: Shape | None = None) -> Figure:
    """The values beside the policy. Of an env with many panels, the first four are drawn."""
    placement = placement_of(env := as_env(env), shape)
    geometry, panels = placement.geometry, panels_of(placement, placement.shown)[:4]
    (height, width), count = geometry.shape, len(panels)
    across = 1.3 if max(height, width) > FINE or geometry.y is None else width / height
    axes: Any
    if len(geometry.actions) == 1:
        return values(env, source, shape=shape).figure  # type: ignore[return-value]
    if geometry.y is None and not needs_chart(geometry):
        fig, axes = subplots(2, 1, (7.4, 5.6), height_ratios=[3, 1])
    elif count * across > 1.7 or count > 1:
        row = min(8.4 / (count * across), 3.4)
        fig, axes = subplots(2, count, (row * count * across + 1.7, 2 * row + 2.1))
    else:
        fig, axes = subplots(1, 2, (2 * max(3.7 * across, 2.4) + 2.2, 4.8))
    values(env, source, axes[0], shape=shape, panel=panels)
    policy(env, source, axes[1], shape=shape, panel=panels)
    return fig
