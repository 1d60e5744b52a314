"""Gymnasium's CartPole and MountainCar as kernels.

Both are chaotic enough to show a last-bit difference, so each operation keeps Gymnasium's order.
"""

import math
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv

from gym_rlsuite.jit import kernel, kernel_methods
from gym_rlsuite.streams import Stream
from gym_rlsuite.twins.twin import Twin


@kernel
def _observe_state(state: np.ndarray, out: np.ndarray) -> np.ndarray:
    for axis in range(len(state)):
        out[axis] = state[axis]
    return out


@kernel_methods
class CartPoleDynamics(NamedTuple):
    """Barto, Sutton and Anderson (1983). The fields are the env's attributes of the same names."""

    gravity: float
    masspole: float
    total_mass: float
    length: float
    polemass_length: float
    force_mag: float
    tau: float
    x_threshold: float
    theta_threshold_radians: float

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        for axis in range(4):
            state[axis] = stream.between(-0.05, 0.05)

    def step(self, state: np.ndarray, action: int, stream: Stream) -> tuple[float, bool, bool]:
        speed, angle, spin = state[1], state[2], state[3]
        cos, sin = math.cos(angle), math.sin(angle)
        force = self.force_mag if action == 1 else -self.force_mag
        push = (force + self.polemass_length * (spin * spin) * sin) / self.total_mass
        inertia = self.length * (4.0 / 3.0 - self.masspole * (cos * cos) / self.total_mass)
        spin_change = (self.gravity * sin - cos * push) / inertia
        speed_change = push - self.polemass_length * spin_change * cos / self.total_mass
        state[0] += self.tau * speed
        state[1] += self.tau * speed_change
        state[2] += self.tau * spin
        state[3] += self.tau * spin_change
        fell = abs(state[0]) > self.x_threshold or abs(state[2]) > self.theta_threshold_radians
        return 1.0, fell, False

    def observe(self, state: np.ndarray, out: np.ndarray) -> np.ndarray:
        return _observe_state(state, out)

    def action_mask(self, state: np.ndarray) -> None:
        return None


@kernel_methods
class MountainCarDynamics(NamedTuple):
    """Moore (1990). The fields are the env's attributes of the same names."""

    min_position: float
    max_position: float
    max_speed: float
    goal_position: float
    goal_velocity: float
    force: float
    gravity: float

    def reset(self, state: np.ndarray, stream: Stream) -> None:
        state[0], state[1] = stream.between(-0.6, -0.4), 0.0

    def step(self, state: np.ndarray, action: int, stream: Stream) -> tuple[float, bool, bool]:
        velocity = state[1] + ((action - 1) * self.force + math.cos(3 * state[0]) * -self.gravity)
        velocity = min(max(velocity, -self.max_speed), self.max_speed)
        position = min(max(state[0] + velocity, self.min_position), self.max_position)
        if position == self.min_position and velocity < 0:
            velocity = 0.0
        state[0], state[1] = position, velocity
        arrived = position >= self.goal_position and velocity >= self.goal_velocity
        return -1.0, arrived, arrived

    def observe(self, state: np.ndarray, out: np.ndarray) -> np.ndarray:
        return _observe_state(state, out)

    def action_mask(self, state: np.ndarray) -> None:
        return None


class ClassicControlTwin(Twin):
    def __init__(
        self, env: gym.Env, dynamics_class: type[CartPoleDynamics | MountainCarDynamics]
    ) -> None:
        constants = [getattr(env, name) for name in dynamics_class._fields]
        super().__init__(env, dynamics_class(*map(float, constants)))
        self.proof_key = *constants, *map(type, constants)  # NumPy rounds by type

    def read(self) -> np.ndarray:
        return np.array(self.env.state, dtype=np.float64)

    def write(self, state: np.ndarray, episode_steps: int, episode_return: float) -> None:
        self.env.state = state.copy()

    def observation(self) -> np.ndarray:
        return np.array(self.env.state, dtype=np.float32)

    def is_running(self) -> bool:
        state = np.asarray(getattr(self.env, "state", None))
        has_fallen = getattr(self.env, "steps_beyond_terminated", None) is not None
        fits = state.dtype == np.float64 and state.shape == self.env.observation_space.shape
        return fits and not has_fallen


def cart_pole_twin(env: CartPoleEnv) -> Twin | str:
    if env.kinematics_integrator != "euler":
        return f"kinematics_integrator is {env.kinematics_integrator!r}"
    if env._sutton_barto_reward:
        return "sutton_barto_reward is on"
    return if_it_fits(ClassicControlTwin(env, CartPoleDynamics), 4, 2)


def mountain_car_twin(env: MountainCarEnv) -> Twin | str:
    return if_it_fits(ClassicControlTwin(env, MountainCarDynamics), 2, 3)


def if_it_fits(twin: Twin, size: int, n_actions: int) -> Twin | str:
    space = twin.env.observation_space
    fits = (space.shape, space.dtype) == ((size,), np.float32) and twin.has_actions(n_actions)
    return twin if fits else "its spaces have been changed"
