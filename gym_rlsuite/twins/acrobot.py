"""Gymnasium's Acrobot as kernels. It is chaotic, so each operation keeps Gymnasium's order."""

import ctypes
import math
from typing import NamedTuple

import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv
from llvmlite import binding
from numba import types
from numba.extending import overload

from gym_rlsuite.jit import kernel, kernel_methods
from gym_rlsuite.stock import replaced_method
from gym_rlsuite.streams import Stream
from gym_rlsuite.twins.classic_control import if_it_fits
from gym_rlsuite.twins.twin import Twin

Four = tuple[float, float, float, float]

_GRAVITY = 9.8
_IS_FIRST = 4  # in the state. An episode's first state is float32, and the later ones float64
_CONSTANTS = (
    *("dt", "LINK_MASS_1", "LINK_MASS_2", "LINK_LENGTH_1", "LINK_COM_POS_1", "LINK_COM_POS_2"),
    *("LINK_MOI", "MAX_VEL_1", "MAX_VEL_2"),
)


def _float32_wave(angle: float, is_sine: bool) -> float:
    """NumPy has its own float32 sine for each processor, so compiled code calls back for it."""
    return float((np.sin if is_sine else np.cos)(np.float32(angle)))


_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_int64)(_float32_wave)
binding.add_symbol("rlsuite_wave", ctypes.cast(_CALLBACK, ctypes.c_void_p).value)
_CALL_BACK = types.ExternalFunction("rlsuite_wave", types.float64(types.float64, types.int64))


@overload(_float32_wave, strict=False)
def _compiled_wave(angle, is_sine):  # type: ignore[no-untyped-def]
    return lambda angle, is_sine: _CALL_BACK(angle, is_sine)


@kernel_methods
class AcrobotDynamics(NamedTuple):
    """Sutton (1996), with the equations of the book. The state is two angles and two speeds."""

    dt: float
    mass1: float
    mass2: float
    length1: float
    centre1: float
    centre2: float
    inertia: float
    max_speed1: float
    max_speed2: float
    torques: tuple[float, ...]
    two: float  # a constant power would be compiled as a product, which rounds otherwise

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        for axis in range(4):
            state[axis] = np.float32(stream.between(-0.1, 0.1))
        state[_IS_FIRST] = True

    def step(self, state: np.ndarray, action: int, stream: Stream) -> tuple[float, bool, bool]:
        """One step of the fourth-order Runge-Kutta method."""
        now, torque = (state[0], state[1], state[2], state[3]), self.torques[action]
        k1 = self.rates(now, torque)
        k2 = self.rates(_moved(now, self.dt / 2.0, k1), torque)
        k3 = self.rates(_moved(now, self.dt / 2.0, k2), torque)
        k4 = self.rates(_moved(now, self.dt, k3), torque)
        for axis in range(4):
            state[axis] += self.dt / 6.0 * (k1[axis] + 2 * k2[axis] + 2 * k3[axis] + k4[axis])
        state[0], state[1], state[_IS_FIRST] = _wrapped(state[0]), _wrapped(state[1]), False
        state[2] = min(max(state[2], -self.max_speed1), self.max_speed1)
        state[3] = min(max(state[3], -self.max_speed2), self.max_speed2)
        is_high = -math.cos(state[0]) - math.cos(state[1] + state[0]) > 1.0
        return 0.0 if is_high else -1.0, is_high, is_high

    def rates(self, now: Four, torque: float) -> Four:
        angle1, angle2, speed1, speed2 = now
        m1, m2, l1, c1, c2 = self.mass1, self.mass2, self.length1, self.centre1, self.centre2
        cos, sin, two, inertia = math.cos(angle2), math.sin(angle2), self.two, self.inertia
        d1 = m1 * c1**two + m2 * (l1**two + c2**two + 2 * l1 * c2 * cos) + inertia + inertia
        d2 = m2 * (c2**two + l1 * c2 * cos) + inertia
        phi2 = m2 * c2 * _GRAVITY * math.cos(angle1 + angle2 - math.pi / 2)
        swing = -m2 * l1 * c2 * speed2**two * sin - 2 * m2 * l1 * c2 * speed2 * speed1 * sin
        phi1 = swing + (m1 * c1 + m2 * l1) * _GRAVITY * math.cos(angle1 - math.pi / 2) + phi2
        push = torque + d2 / d1 * phi1 - m2 * l1 * c2 * speed1**two * sin - phi2
        change2 = push / (m2 * c2**two + inertia - d2**two / d1)
        return speed1, speed2, -(d2 * change2 + phi1) / d1, change2

    def observe(self, state: np.ndarray, out: np.ndarray) -> np.ndarray:
        for link in range(2):
            angle, out[4 + link] = state[link], state[2 + link]
            if state[_IS_FIRST]:
                cos, sin = _float32_wave(angle, False), _float32_wave(angle, True)
            else:
                cos, sin = math.cos(angle), math.sin(angle)
            out[2 * link], out[2 * link + 1] = cos, sin
        return out

    def action_mask(self, state: np.ndarray) -> None:
        return None


@kernel
def _moved(now: Four, dt: float, by: Four) -> Four:
    return now[0] + dt * by[0], now[1] + dt * by[1], now[2] + dt * by[2], now[3] + dt * by[3]


@kernel
def _wrapped(angle: float) -> float:
    while math.pi < abs(angle) < 1e9:  # compiled code must not hang on an angle that has blown up
        angle -= math.copysign(math.tau, angle)
    return angle


class AcrobotTwin(Twin):
    def __init__(self, env: AcrobotEnv) -> None:
        constants = [*(getattr(env, name) for name in _CONSTANTS), *env.AVAIL_TORQUE]
        numbers = tuple(map(float, constants))
        super().__init__(env, AcrobotDynamics._make([*numbers[:-3], numbers[-3:], 2.0]))
        self.proof_key = *constants, *map(type, constants)  # NumPy rounds by type

    def read(self) -> np.ndarray:
        return np.array([*self.env.state, self.env.state.dtype == np.float32], np.float64)

    def write(self, state: np.ndarray, episode_steps: int, episode_return: float) -> None:
        self.env.state = state[:_IS_FIRST].astype(np.float32 if state[_IS_FIRST] else np.float64)

    def is_running(self) -> bool:
        state = self.env.state
        return isinstance(state, np.ndarray) and state.shape == (4,) and state.dtype.char in "fd"


def acrobot_twin(env: AcrobotEnv) -> Twin | str:
    if method := replaced_method(env, ["_dsdt", "_get_ob", "_terminal"]):
        return f"{method} has been replaced"
    if env.book_or_nips == "nips" or env.torque_noise_max > 0 or len(env.AVAIL_TORQUE) != 3:
        return "book_or_nips, torque_noise_max or the number of torques has been changed"
    return if_it_fits(AcrobotTwin(env), 6, 3)
