"""`plot.overview`."""

from typing import Any

from matplotlib.figure import Figure

from gym_rlsuite.plot.canvas import panels_of
from gym_rlsuite.plot.policies import policy
from gym_rlsuite.plot.sources import as_env, placement_of
from gym_rlsuite.plot.style import new_figure, styled
from gym_rlsuite.plot.value_maps import values


@styled()
def overview(env: Any, source: Any, *, shape: tuple[int, int] | None = None) -> Figure:
    """The values beside the policy. Of an env with many panels, the first four are drawn."""
    placement = placement_of(env := as_env(env), shape)
    geometry, panels = placement.geometry, panels_of(placement, placement.shown)[:4]
    (height, width), count = geometry.shape, len(panels)
    across = 1.4 if geometry.y is None else count * width / height
    if len(geometry.actions) == 1:
        return values(env, source, shape=shape).figure  # type: ignore[return-value]
    if across > 1.6:
        fig = new_figure(9.6, 2 * min(8 / across, 3.2) + 2)
    else:
        fig = new_figure(2 * max(3.7 * across, 2.4) + 2.2, 4.8)
    fig.set_layout_engine("constrained")
    if count == 1:
        axes: Any = fig.subplots(*(2, 1) if across > 1.6 else (1, 2))
    else:
        axes = fig.subplots(2, count)
    values(env, source, axes[0], shape=shape, panel=panels)
    policy(env, source, axes[1], shape=shape, panel=panels)
    return fig
