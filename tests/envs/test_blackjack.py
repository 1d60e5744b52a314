import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import blackjack

from gym_rlsuite import exact
from gym_rlsuite.env import reset_dynamics, step_dynamics
from gym_rlsuite.streams import Stream
from gym_rlsuite.twins import inspect_env, twin_of

OPTIONS = [{}, {"sab": False}, {"sab": False, "natural": True}, {"natural": True}]
OPTIMA = [-0.043113, -0.046556, -0.025729, -0.043113]


def stick_on_20(observation):
    return int(observation[0] < 20)


def cards(env):
    return env.player, env.dealer, env.dealer_top_card_suit, env.dealer_top_card_value_str


@pytest.mark.parametrize(("options", "optimum"), [*zip(OPTIONS, OPTIMA, strict=True)])
def test_the_optimum_for_each_option(options, optimum):
    env = gym.make("Blackjack-v1", **options)
    assert exact.optimal_return(env) == pytest.approx(optimum, abs=1e-6)
    assert exact.policy_return(env, exact.solve(env).policy) == pytest.approx(optimum, abs=1e-6)


def test_sticking_on_20():
    assert exact.policy_return("Blackjack-v1", stick_on_20) == pytest.approx(-0.350111, abs=1e-6)
    values = exact.state_values("Blackjack-v1", stick_on_20).reshape(32, 11, 2)
    assert values[13, 2, 1] == pytest.approx(-0.277204, abs=1e-6)


@pytest.mark.parametrize("options", OPTIONS[:3])
def test_the_twin_deals_the_very_cards_that_gymnasium_deals(options):
    env, copy = (gym.make("Blackjack-v1", **options).unwrapped for _ in range(2))
    env.reset(seed=3)
    twin, generator, rng = twin_of(copy), np.random.default_rng(3), np.random.default_rng(4)
    state, stream, rewards = twin_of(env).read(), Stream.of(generator), set()
    reset_dynamics(twin.dynamics, state, stream)
    for _ in range(3000):
        action = int(rng.integers(2))
        observation, reward, terminated, _, _ = env.step(action)
        assert step_dynamics(twin.dynamics, state, action, stream)[:2] == (reward, terminated)
        twin.write(state, 0, 0.0)
        assert cards(copy) == cards(env)
        assert tuple(twin.observations[state[0]]) == twin.observation() == observation
        assert np.array_equal(twin.read(), state)
        rewards.add(reward)
        if terminated:
            env.reset()
            reset_dynamics(twin.dynamics, state, stream)
    assert rewards - {1.5} == {-1, 0, 1}
    assert (1.5 in rewards) == ("natural" in options)


def test_the_longest_hand_fits():
    env = gym.make("Blackjack-v1").unwrapped
    env.reset(seed=0)
    env.player, env.dealer = [1] * 21, [5, 5]
    twin = twin_of(env)
    state, stream = twin.read(), Stream.of(np.random.default_rng(0))
    assert step_dynamics(twin.dynamics, state, 1, stream) == (-1, True, False)
    twin.write(state, 0, 0.0)
    assert (len(env.player), env.dealer) == (22, [5, 5])


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("deck", [*range(1, 11)], "deck has been changed"),
        ("is_natural", lambda hand: False, r"is_natural() has been replaced"),
    ],
)
def test_a_changed_game_has_no_twin(monkeypatch, name, value, reason):
    monkeypatch.setattr(blackjack, name, value)
    assert reason in inspect_env(gym.make("Blackjack-v1")).unknown


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
@pytest.mark.parametrize("count", [2, 13, 3 * 2**29 + 1])  # the last rejects a quarter of its draws
def test_a_streams_integers_are_numpys(bits, count):
    stream, generator = Stream.of(np.random.Generator(bits(1))), np.random.Generator(bits(1))
    for _ in range(50):
        assert (stream.integer(count), stream.uniform()) == (
            generator.integers(count),
            generator.random(),
        )
