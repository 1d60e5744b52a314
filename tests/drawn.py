"""Reads back what a plot shows, as a person would: by cell, and with up meaning up the page."""

from collections import defaultdict

import numpy as np
from matplotlib.quiver import Quiver

from gym_rlsuite.geometry import DIRECTIONS

_NAMES = {way: name for name, way in DIRECTIONS.items()}


def texts(ax):
    """By (x, y), the texts in the middles of the cells."""
    found = {each.get_position(): each.get_text() for each in ax.texts if each.get_text()}
    return {at: text.replace("\N{MINUS SIGN}", "-") for at, text in found.items()}


def arrows(ax):
    """By (x, y), the directions of the arrows on the screen."""
    found = defaultdict(set)
    for quiver in (each for each in ax.collections if isinstance(each, Quiver)):
        for tail, u, v in zip(quiver.XY, quiver.U, quiver.V, strict=True):
            start, end = ax.transData.transform([tail, tail + (u, v)])  # noqa: RUF005
            across, up = np.sign((end - start).round(6))
            found[round(tail[0]), round(tail[1])].add(_NAMES[across, -up])
    return dict(found)


def legend(ax):
    return [text.get_text() for text in (ax.get_legend() or ax.figure.legends[0]).get_texts()]
