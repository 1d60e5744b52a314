import os
import signal
import subprocess
import sys

import pygame
import pytest

from gym_rlsuite.cliff.env import CliffEnv
from gym_rlsuite.racetrack.env import RacetrackEnv
from gym_rlsuite.rendering import viewer as viewer_module
from gym_rlsuite.rendering.controls import Playback


@pytest.fixture
def opened(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    envs = []

    def open_window(env_class=RacetrackEnv):
        envs.append(env := env_class(render_mode="human"))
        env.metadata = env.metadata | {"render_fps": 1e9}
        env.reset(seed=0)
        return env

    yield open_window
    for env in envs:
        env.close()
    pygame.quit()


def post(env, kind, **details):
    pygame.event.post(pygame.Event(kind, window=env.viewer._window._native, **details))


def tap(env, *keys):
    for kind in (pygame.KEYDOWN, pygame.KEYUP):
        for key in keys:
            post(env, kind, key=key)


def window_shows_frame(env):
    frame = env.viewer.frame()
    screen = pygame.surfarray.array3d(env.viewer._window._native.get_surface()).swapaxes(0, 1)
    return (screen[: len(frame)] == frame).all()


@pytest.mark.parametrize(
    ("keys", "action"),
    [
        ([pygame.K_RIGHT], 7),
        ([pygame.K_UP], 3),
        ([pygame.K_DOWN, pygame.K_LEFT], 2),
        ([pygame.K_KP9], 6),
        ([pygame.K_KP1], 2),
        ([pygame.K_KP5], 4),
        ([pygame.K_SPACE], 4),
        ([pygame.K_ESCAPE], None),
        ([pygame.K_q], None),
    ],
)
def test_keys_drive_the_car(opened, keys, action):
    env = opened()
    tap(env, *keys)
    assert env.viewer.keyboard_action() == action


def test_keys_typed_ahead_come_in_order_and_those_without_an_action_are_passed_over(opened):
    env = opened(CliffEnv)
    for key in (pygame.K_UP, pygame.K_KP9, pygame.K_a, pygame.K_LEFT):
        tap(env, key)
    assert [env.viewer.keyboard_action() for _ in range(2)] == [0, 3]


def test_in_real_time_a_held_key_repeats_and_a_tap_counts_once(opened):
    env = opened()
    env.viewer.is_real_time = True
    post(env, pygame.KEYDOWN, key=pygame.K_RIGHT)
    assert [env.viewer.keyboard_action() for _ in range(2)] == [7, 7]
    post(env, pygame.KEYUP, key=pygame.K_RIGHT)
    assert env.viewer.keyboard_action() == 4
    tap(env, pygame.K_UP)
    assert [env.viewer.keyboard_action() for _ in range(2)] == [3, 4]


def test_the_close_button_closes_one_window_and_both_envs_go_on(opened):
    first, second = opened(), opened(CliffEnv)
    post(first, pygame.WINDOWCLOSE)
    for env in (second, first, first, second):
        env.step(0)
    assert (first.viewer.closed, second.viewer.closed) == (True, False)
    assert first.viewer._window._native is None
    first.close()
    second.step(1)
    assert window_shows_frame(second)


def test_the_window_comes_back_after_another_env_quits_pygame(opened):
    env = opened()
    pygame.quit()
    env.step(7)
    assert window_shows_frame(env)


def test_a_pause_holds_step_until_the_key_for_the_next_one(opened, monkeypatch):
    env, waits = opened(), []

    def wait(_):
        waits.append(env.episode_steps)
        if len(waits) % 3 == 0:
            tap(env, pygame.K_n)

    monkeypatch.setattr(viewer_module.time, "sleep", wait)
    tap(env, pygame.K_SPACE)
    env.step(4)
    env.step(4)
    tap(env, pygame.K_SPACE)
    env.step(4)
    assert waits == [1, 1, 1, 2, 2, 2]


def test_the_speed_keys_halve_and_double_a_frames_time():
    playback = Playback()
    playback.press(pygame.K_EQUALS)
    assert (playback.moves_on(0.4), playback.moves_on(0.5)) == (False, True)
    playback.press(pygame.K_MINUS)
    playback.press(pygame.K_MINUS)
    assert (playback.moves_on(1.9), playback.moves_on(2)) == (False, True)


def test_an_overlay_key_toggles_an_overlay_that_exists(opened):
    env, shown = opened(CliffEnv), []
    env.viewer.set_overlays(values=range(48))
    for key in (pygame.K_v, pygame.K_p, pygame.K_v):
        tap(env, key)
        env.render()
        shown.append(env.viewer.overlay)
    assert shown == ["values", "values", None]


FRESH_PROCESS = """
import os, signal
import gymnasium as gym
env = gym.make("gym_rlsuite:CliffWalking-classic-v0", render_mode="rgb_array")
env.reset()
env.render()
import pygame
assert not pygame.display.get_init()
try:
    env.unwrapped.viewer.show()
except ValueError as error:
    print(error, flush=True)
pygame.quit()
os.environ["SDL_VIDEODRIVER"] = "dummy"
env.unwrapped.viewer.show()
signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
def test_frames_need_no_display_a_window_says_that_it_does_and_sigterm_still_works():
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "SDL_")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    command = [sys.executable, "-c", FRESH_PROCESS]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.stdout.startswith("There is no display"), result.stderr
    assert result.returncode == -signal.SIGTERM
