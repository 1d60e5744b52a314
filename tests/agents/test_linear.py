import gymnasium as gym
import numpy as np
import pytest
from every_agent import Script, make, outcome, small_track
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from gym_rlsuite import exact
from rlsuite_agents import (
    Bins,
    Fourier,
    LinearActorCritic,
    LinearQLearning,
    LinearSARSA,
    NotFiniteError,
    QLearning,
    Tiles,
)


class Points(Script):
    """A `Script` in the unit square, which starts at (0.2, 0.7)."""

    def __init__(self, steps=(), n_actions=1):
        super().__init__(steps, n_actions=n_actions)
        self.observation_space = gym.spaces.Box(0, 1, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        return np.array([0.2, 0.7]), super().reset(seed=seed)[1]


def feature_vector(features, point, env=None):
    model = LinearQLearning("LinearPolicy", env or Points(), features=features)
    vector = []
    for index in range(len(model.weights)):
        model.weights[:] = 0
        model.weights[index] = 1
        vector.append(model.policy.action_values(np.array([point]))[0, 0])
    return np.array(vector)


@pytest.mark.parametrize(
    ("features", "point", "size", "active"),
    [
        (Bins(4), (0.3, 0.8), 16, [1 * 4 + 3]),
        (Bins([2, 5]), (1.0, 0.0), 10, [5]),
        (Bins(4, joint=False), (0.3, 0.8), 8, [1, 4 + 3]),
        (Bins(4, low=0.2, high=[0.4, 0.6]), (0.31, 0.8), 16, [2 * 4 + 3]),
        (Bins(4, low=-np.inf, high=np.inf), (-3.0, 0.5), 16, [0 * 4 + 2]),
        # The second grid is shifted by half a tile: (0.6, 0.2) + 0.5 lies in cell (1, 0).
        (Tiles(2, 2), (0.3, 0.1), 18, [0, 9 + 3]),
        (Tiles(2, 2, joint=False), (0.3, 0.1), 12, [0, 3 + 1, 6, 9]),
    ],
)
def test_grids_activate_the_cells_that_hold_the_point(features, point, size, active):
    assert feature_vector(features, point).tolist() == np.isin(range(size), active).tolist()


def test_the_fourier_basis_is_cosines_of_whole_frequencies():
    x, y = 0.3, 0.8
    expected = [np.cos(np.pi * (i * x + j * y)) for i in range(3) for j in range(3)]
    assert feature_vector(Fourier(2), (x, y)) == pytest.approx(expected)
    separate = np.cos(np.pi * np.array([0, x, y, 2 * x, 2 * y]))
    assert feature_vector(Fourier(2, joint=False), (x, y)) == pytest.approx(separate)


@pytest.mark.parametrize("features", [Bins(), Tiles(), Tiles(32, joint=False)])
def test_the_step_size_is_shared_among_the_active_features(features):
    env = Points([(np.zeros(2), 8.0, True, False)])
    model = LinearQLearning("LinearPolicy", env, 0.25, features=features, initial_q=4).learn(1)
    assert model.policy.action_values(np.array([[0.2, 0.7], [0.9, 0.1]]))[:, 0] == pytest.approx(
        [5, 4]
    )


@pytest.mark.parametrize(
    ("linear", "tabular"), [("LinearQLearning", "QLearning"), ("LinearSARSA", "SARSA-traces")]
)
def test_one_hot_features_give_the_tabular_twins_bits(linear, tabular):
    settings = {"learning_rate": 0.3, "initial_q": 1.0}
    twin = make(tabular, **settings).learn(3000)
    model = make(linear, features="one-hot", trace_decay=twin.trace_decay, **settings).learn(3000)
    assert np.array_equal(model.weights, twin.q_table)


def test_a_users_function_serves_as_features_and_is_asked_for_again_on_loading(tmp_path):
    def one_hot(state):
        return np.eye(16)[state]

    model = LinearQLearning("LinearPolicy", "FrozenLake-v1", features=one_hot, seed=0, initial_q=0)
    twin = make("QLearning", "FrozenLake-v1", learning_rate=model.learning_rate).learn(3000)
    assert twin.q_table.any()
    assert np.array_equal(model.learn(3000).weights, twin.q_table)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"one_hot.*custom_objects=\{'features'"):
        LinearQLearning.load(tmp_path / "model")
    loaded = LinearQLearning.load(tmp_path / "model", custom_objects={"features": one_hot})
    assert np.array_equal(
        loaded.predict(np.arange(16), deterministic=True)[0], twin.q_table.argmax(1)
    )


def test_the_actors_gradient_matches_finite_differences():
    start, env = np.array([0.2, 0.7]), Points([(np.zeros(2), 2.0, True, False)], n_actions=3)
    model = LinearActorCritic(
        "LinearPolicy", env, 0.3, critic_learning_rate=0.6, features=lambda x: [1, *x], seed=0
    )
    before = np.random.default_rng(0).normal(size=(3, 3))
    model.weights[:] = before
    change = model.learn(1).weights - before

    def log_chance(weights):
        model.weights[:] = weights
        return np.log(model.action_probabilities(start)[0, env.actions[0]])

    nudges = 1e-6 * np.eye(9).reshape(9, 3, 3)
    gradient = [(log_chance(before + each) - log_chance(before - each)) / 2e-6 for each in nudges]
    td_error, n_active = 2.0, 3
    assert change.ravel() == pytest.approx(0.3 / n_active * td_error * np.array(gradient), abs=1e-8)
    assert model.state_values(start) == pytest.approx(
        0.6 / n_active * td_error * (1 + start @ start)
    )


def test_an_action_that_was_chosen_but_never_played_moves_no_weight():
    env = Script([(1, 0.0, False, False), (2, 1.0, True, False)], n_actions=2)
    model = LinearActorCritic("LinearPolicy", env, 1.0, seed=0).learn(1)
    model.weights[1] = np.log([0.8, 0.2])  # so the next action is chosen again
    model.learn(1, reset_num_timesteps=False)
    gradient = np.eye(2)[env.actions[1]] - [0.8, 0.2]
    assert model.weights[1] - np.log([0.8, 0.2]) == pytest.approx(gradient)


def test_sb3s_evaluation_plays_no_forbidden_action():
    env = Script([(0, 0.0, True, False)], n_actions=2)
    env.action_masks = lambda: np.array([False, True])
    model = LinearQLearning("LinearPolicy", env)
    evaluate_policy(model, model.get_env(), 3)
    assert env.actions == [1] * 3


def test_the_critic_bootstraps_through_a_time_limit_only():
    for terminated, value in ((False, 10), (True, 1)):
        env = Script([(0, 1.0, terminated, not terminated)])
        model = LinearActorCritic("LinearPolicy", env, gamma=0.9, critic_learning_rate=0.5).learn(
            600
        )
        assert model.state_values(0) == pytest.approx(value)


@pytest.mark.parametrize(
    ("env_id", "features"),
    [("CartPole-v1", "tiles"), ("MountainCar-v0", "tiles"), ("Maze-v0", "fourier")],
)
def test_fused_and_stepped_agree_on_continuous_observations(env_id, features):
    models = [
        LinearQLearning("LinearPolicy", env_id, features=features, seed=0, fused=f)
        for f in (True, False)
    ]
    assert outcome(models[0].learn(3000)) == outcome(models[1].learn(3000))


def test_the_defaults_learn_cartpole_whose_velocities_are_unbounded():
    models = [
        LinearQLearning("LinearPolicy", "CartPole-v1", seed=s).learn(500_000) for s in range(3)
    ]
    returns = [evaluate_policy(each, each.env, 2)[0] for each in models]
    assert np.median(returns) > 200


def test_vec_normalize_does_not_break_the_features():
    env = VecNormalize(make_vec_env("MountainCar-v0"))
    model = LinearQLearning("LinearPolicy", env, seed=0).learn(400)
    model.weights[:] = np.random.default_rng(0).normal(size=model.weights.shape)
    # The space's bounds on velocity are +-0.07, which would put all of these in one tile.
    values = model.policy.action_values(np.array([[0, 0.3], [0, 1.0], [0, 2.5]]))
    assert len(np.unique(values[:, 0])) == 3

    plain = LinearQLearning("LinearPolicy", "MountainCar-v0")
    plain.set_env(env)
    with pytest.raises(ValueError, match=r"VecNormalize.*low= and high="):
        plain.learn(1)


@pytest.mark.parametrize("fused", [True, False])
def test_divergence_names_the_step_size_and_leaves_finite_weights(fused):
    model = LinearQLearning("LinearPolicy", "CartPole-v1", 50.0, seed=0, fused=fused)
    with pytest.raises(NotFiniteError, match=r"diverged at step \d.*learning_rate=50"):
        model.learn(100_000)
    assert np.isfinite(model.weights).all()


def test_a_nan_observation_stops_training():
    model = LinearQLearning("LinearPolicy", Points([(np.array([0, np.nan]), 0.0, False, False)]))
    with pytest.raises(NotFiniteError, match="step 1: an observation"):
        model.learn(5)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (Bins(100), "100,000,000 features"),
        (Fourier(30), "923,521 features"),
        ("one-hot", "discrete observations"),
        ("tile", "Did you mean 'tiles'"),
        ({"kind": "tiles", "tilngs": 4}, "Did you mean 'tilings'"),
        (Tiles(low=[0, 0]), "each of the 4 variables"),
        (Tiles(low=1, high=0), "low must not be above high"),
        (Tiles(tiles=0), "tiles must be a whole number"),
    ],
)
def test_impossible_features_are_refused_with_the_cause(features, message):
    with pytest.raises(ValueError, match=message):
        LinearSARSA("LinearPolicy", "CartPole-v1", features=features)


def test_many_variables_are_tiled_one_by_one_by_default():
    assert len(LinearSARSA("LinearPolicy", "Banana-v0").weights) == 37 * 8 * 9


def test_a_discrete_observation_outside_the_space_is_refused():
    with pytest.raises(ValueError, match="outside"):
        LinearSARSA("LinearPolicy", small_track()).predict([0, 0, 0, 99])


def test_by_default_one_hot_features_learn_as_a_table_does():
    linear = LinearQLearning("LinearPolicy", "FrozenLake-v1", seed=0, fused=False).learn(3000)
    table = QLearning("TabularPolicy", "FrozenLake-v1", seed=0, fused=False).learn(3000)
    assert table.q_table.any()
    np.testing.assert_array_equal(linear.action_values(np.arange(16)), table.q_table)


def test_an_actor_with_long_traces_is_not_frozen_by_the_cliff():
    env, traces = gym.make("CliffWalking-classic-v0"), {"trace_decay": 0.9}
    for seed in (2, 3):  # at a step size of 0.05 these walk off the cliff for ever
        model = LinearActorCritic("LinearPolicy", env, seed=seed, **traces).learn(200_000)
        assert exact.evaluate(env, model).success_probability == 1
