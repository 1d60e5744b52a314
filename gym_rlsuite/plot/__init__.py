"""Pictures of values, policies, regret, routes and learning curves, drawn with Matplotlib.

`values`, `policy`, `regret` and `route` take `(env, source, ax=None)` and return the Axes. The
source is a model, an `exact.Solution`, a Q-table, or a vector of values or actions.
"""

from gym_rlsuite.plot.curves import Line, curve, lines, mean_line
from gym_rlsuite.plot.episodes import Animation, animation
from gym_rlsuite.plot.overviews import overview
from gym_rlsuite.plot.policies import policy
from gym_rlsuite.plot.regrets import regret
from gym_rlsuite.plot.route_search import likeliest_route
from gym_rlsuite.plot.routing import route, routes
from gym_rlsuite.plot.sources import has_board
from gym_rlsuite.plot.style import subplots
from gym_rlsuite.plot.value_maps import values

__all__ = [
    "Animation",
    "Line",
    "animation",
    "curve",
    "has_board",
    "likeliest_route",
    "lines",
    "mean_line",
    "overview",
    "policy",
    "regret",
    "route",
    "routes",
    "subplots",
    "values",
]
