"""Draws the cliff, and the walker with its trail and falls."""

import pygame

from gym_rlsuite.cliff.env import FALL_REWARD, RULES, CliffEnv
from gym_rlsuite.gridworld.model import moves_on
from gym_rlsuite.rendering import paint
from gym_rlsuite.rendering.board import BoardViewer, Move

_ROCK = (112, 84, 62)
_RIM = [(0, 0), (1, 0), (1, 0.2), (0.82, 0.38), (0.64, 0.2), (0.42, 0.46), (0.2, 0.22), (0, 0.2)]


class CliffViewer(BoardViewer):
    def __init__(self, env: CliffEnv) -> None:
        super().__init__(env)
        self._targets = moves_on(env.map, RULES[env.rules]).target

    def move_of(self, outcome: int) -> Move:
        state, action = self.mdp.pair_of(outcome)
        start, end = self.cells_of(state), int(self.mdp.next_state[outcome])
        if self.mdp.reward[outcome] != FALL_REWARD:
            return Move(start, self.cells_of(end))
        if not self.mdp.terminated[outcome]:  # back at the start, so find the cliff that did it
            tried = self._targets[state, action].tolist()
            end = next(cell for cell in tried if self.kinds["hazard"].flat[cell])
        return Move(start, self.cells_of(end), self.cells_of(end))

    def decorate(self, surface: pygame.Surface) -> None:
        """A rock face wherever ground stands above the drop."""
        is_rim = self.kinds["hazard"].copy()
        is_rim[1:] &= ~self.kinds["hazard"][:-1]
        for square in self.squares(is_rim):
            corners = [
                pygame.Vector2(corner) * (square.width - 1) + square.topleft for corner in _RIM
            ]
            paint.draw_polygon(surface, _ROCK, corners)
