"""The picture of an env that has no viewer of its own: its observation, in words."""

import textwrap

import numpy as np
import pygame

from gym_rlsuite.env import KernelEnv
from gym_rlsuite.rendering import paint
from gym_rlsuite.rendering.viewer import Viewer


class PlainViewer(Viewer):
    env: KernelEnv
    size = (480, 120)

    def draw_background(self, surface: pygame.Surface) -> None:
        surface.fill(paint.BACKGROUND)

    def draw_agent(self, surface: pygame.Surface) -> None:
        observation = np.array2string(np.asarray(self.env.observation()), precision=2)
        words = textwrap.shorten(f"Observation {observation}", 44)
        paint.stamp(surface, paint.text(words, size=18), surface.get_rect().center)
