"""Draws each arm's distribution of rewards, and the last pull."""

import numpy as np
import pygame

from gym_rlsuite.course.bandit import BanditEnv
from gym_rlsuite.course.bandit_dynamics import LAST_ARM, LAST_REWARD
from gym_rlsuite.rendering import paint
from gym_rlsuite.rendering.viewer import Viewer

_PLOT = pygame.Rect(52, 16, 572, 272)
_ARM, _BEST_ARM = (62, 112, 178), (36, 150, 96)
_DEVIATIONS = np.linspace(-2.5, 2.5, 41)
_MOST_DRAWN = 200


class BanditViewer(Viewer):
    env: BanditEnv
    size = (640, 320)

    def draw_background(self, surface: pygame.Surface) -> None:
        """Nothing stays, since the arms may drift."""

    def draw_agent(self, surface: pygame.Surface) -> None:
        means, noise = self.env.arm_means, self.env.noise
        low, high = means.min() - (3 * noise or 1), means.max() + (3 * noise or 1)
        width = _PLOT.width / min(len(means), _MOST_DRAWN)

        def point(arm: float, reward: float) -> tuple[float, float]:
            y = np.interp(reward, (low, high), (_PLOT.bottom, _PLOT.top))
            return _PLOT.left + (arm + 0.5) * width, float(y)

        spacing = 10 ** np.floor(np.log10((high - low) / 1.5))
        for tick in np.arange(np.ceil(low / spacing), high / spacing) * spacing + 0.0:
            left, y = point(-0.5, tick)
            pygame.draw.line(surface, (44, 50, 62), (left, y), (_PLOT.right, y))
            paint.stamp(surface, paint.text(f"{tick:g}", paint.FAINT_INK), (left / 2, y))
        for arm, mean in enumerate(means[:_MOST_DRAWN]):
            bell = [(0.42 * np.exp(-z * z / 2), mean + z * noise) for z in _DEVIATIONS]
            outline = [point(arm + side * x, y) for side in (1, -1) for x, y in bell[::side]]
            paint.draw_polygon(surface, _BEST_ARM if mean == means.max() else _ARM, outline)
            paint.draw_line(surface, paint.INK, point(arm - 0.42, mean), point(arm + 0.42, mean))
            if arm % (1 + int(30 / width)) == 0:
                below = point(arm, low)[0], _PLOT.bottom + 16
                paint.stamp(surface, paint.text(str(arm), paint.FAINT_INK), below)
        if self.env.state[LAST_ARM] >= 0:
            pull = point(*self.env.state[[LAST_ARM, LAST_REWARD]])
            pygame.draw.aacircle(surface, paint.PANEL, pull, 9)
            pygame.draw.aacircle(surface, paint.AGENT, pull, 7)

    def status(self) -> dict[str, str]:
        arm, reward = self.env.state[[LAST_ARM, LAST_REWARD]]
        return {"Arm": f"{arm:.0f}", "Reward": f"{reward:.2f}"} if arm >= 0 else {}
