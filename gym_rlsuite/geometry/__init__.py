"""How an env's states lie on a board, a plane or a chain, and which way its actions point.

An env says so once, in its `geometry` attribute. Plots, viewers and the grader all read that.
"""

from gym_rlsuite.geometry.description import (
    ARROWS,
    COMPASS,
    DIRECTIONS,
    KING,
    Axis,
    Geometry,
    Shape,
)
from gym_rlsuite.geometry.placement import NoGeometry, Placement, place
from gym_rlsuite.geometry.wrapped import geometry_of

__all__ = [
    "ARROWS",
    "COMPASS",
    "DIRECTIONS",
    "KING",
    "Axis",
    "Geometry",
    "NoGeometry",
    "Placement",
    "Shape",
    "geometry_of",
    "place",
]
