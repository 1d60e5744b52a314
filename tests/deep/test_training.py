"""Whole runs: both loops, files, isolation, faults and SB3's ways."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
import torch
from deep_models import MIXED, Noise, assert_same, numbers_of, small
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.dqn import MlpPolicy
from threadpoolctl import threadpool_info, threadpool_limits

import rlsuite_agents
from rlsuite_agents import NotFiniteError, PERDoubleDQN, Rainbow
from rlsuite_agents.files import archive

KINDS = {
    "dense": {"n_steps": 3, "dueling": True},
    "torch": {"backend": "torch", "n_steps": 2},
    "rainbow": {"algorithm": Rainbow},
}
EACH_KIND = pytest.mark.parametrize("kind", KINDS)
BOTH = pytest.mark.parametrize("backend", ["dense", "torch"])
UNSCHEDULED = {"exploration_decay": 0.8, "per_beta": 1}


def short_banana(**arguments):
    return gym.make("Banana-v0", max_episode_steps=45, arena_size=30, **arguments)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (lambda: "CartPole-v1", {}),
        (lambda: make_vec_env("CartPole-v1", 3), {"n_steps": 3, "gradient_steps": -1}),
        (lambda: "CartPole-v1", {"train_freq": (2, "episode"), "gradient_steps": 5, "tau": 0.1}),
        (short_banana, {"dueling": True, "loss": "squared", "exploration_decay": 0.9}),
        (lambda: "FrozenLake-v1", {"prioritized_replay": False}),
        (lambda: gym.make("Acrobot-v1", max_episode_steps=9), {}),
        (short_banana, {"algorithm": Rainbow, "n_atoms": 5}),
        (lambda: make_vec_env("CartPole-v1", 2), {"algorithm": Rainbow}),
        (lambda: "Racetrack-L-harsh-v0", {"double_q": False}),
    ],
)
def test_fused_and_stepped_runs_give_the_same_bits(env, settings):
    assert_same(*(small(env(), fused=each, **settings).learn(700) for each in (True, False)))


def split_run(model, steps, make_env, folder):
    model.learn(steps).save(folder / "model")
    model.save_replay_buffer(folder / "buffer")
    loaded = rlsuite_agents.load(folder / "model", make_env(), device="cpu")
    loaded.load_replay_buffer(folder / "buffer")
    return loaded


@EACH_KIND
@pytest.mark.parametrize("split", [9, 45, 137])
def test_a_split_run_equals_the_unbroken_one(kind, split, tmp_path):
    settings = KINDS[kind] | UNSCHEDULED | {"buffer_size": 100}
    resumed = split_run(small(short_banana(), **settings), split, short_banana, tmp_path)
    resumed.learn(200 - split, reset_num_timesteps=False)
    assert_same(resumed, small(short_banana(), **settings).learn(200))


def test_a_split_run_on_pixels_equals_the_unbroken_one(tmp_path):
    def env():
        return short_banana(observation="pixels", image_size=36)

    settings = UNSCHEDULED | {"policy": "CnnPolicy", "batch_size": 4}
    resumed = split_run(small(env(), **settings), 41, env, tmp_path)
    assert_same(resumed.learn(19, reset_num_timesteps=False), small(env(), **settings).learn(60))


def test_a_checkpoint_resumes_its_schedules_to_the_bit(tmp_path):
    def envs():
        return make_vec_env(short_banana, 2)

    checkpoints = CheckpointCallback(77, tmp_path, save_replay_buffer=True)
    whole = small(envs(), fused=True, exploration_fraction=0.9).learn(300, checkpoints)
    resumed = PERDoubleDQN.load(tmp_path / "rl_model_154_steps", envs())
    resumed.load_replay_buffer(tmp_path / "rl_model_replay_buffer_154_steps.pkl")
    assert_same(resumed.learn(146, reset_num_timesteps=False), whole)


@BOTH
def test_without_its_buffer_a_resumed_run_warms_up_again(backend, tmp_path):
    small(short_banana(), backend=backend).learn(100).save(tmp_path / "model")
    model = PERDoubleDQN.load(tmp_path / "model", short_banana(), device="cpu")
    updates = model._n_updates
    assert model.learn(30, reset_num_timesteps=False)._n_updates == updates
    assert model.learn(4, reset_num_timesteps=False)._n_updates == updates + 1


def counter(spoil=None, length=7):
    """Observes how many steps it has ever taken, and 0 at a reset."""

    def count(total, observation, reward):
        result = np.float32([total]), reward
        return spoil(total, *result) if spoil else result

    return Noise(spaces.Box(0, 0, (1,)), length=length, spoil=count)


@BOTH
def test_a_reset_in_mid_episode_stores_no_false_transition(backend):
    model = small(counter(length=100), backend=backend, n_steps=3).learn(5).learn(5)
    sample = model.replay_buffer.sample(10)
    assert sample.observations[:, 0].tolist() == [0, 1, 2, 3, 4, 0, 6, 7, 8, 9]
    assert sample.next_observations[:, 0].tolist() == [3, 4, 5, 5, 5, 8, 9, 10, 10, 10]


def test_under_vec_normalize_the_buffer_holds_what_the_env_gave():
    env = VecNormalize(make_vec_env(counter, 2), clip_obs=100)
    model = small(env, prioritized_replay=False).learn(60)
    sample = model.replay_buffer.sample(60)
    np.testing.assert_allclose(sample.next_observations[:, 0], np.arange(2, 62) // 2, rtol=1e-5)
    assert set(sample.rewards[:, 0].tolist()) == {0, 1}
    assert abs(model.replay_buffer.sample(60, env).observations.mean()) < 0.2


def test_vec_normalize_clips_each_reward_of_an_n_step_return():
    env = make_vec_env(lambda: counter(lambda total, obs, _: (obs, [-9, 9, 1][total % 3]), 4))
    env = VecNormalize(env, training=False, norm_obs=False, clip_reward=2)
    sample = small(env, n_steps=3, gamma=0.5).learn(5).replay_buffer.sample(5, env)
    # The rewards become 2, 1, -2, 2, and then 1 in the next episode.
    assert sample.rewards[:, 0].tolist() == pytest.approx([2, 0.5, -1, 2, 1])


def global_states():
    return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()


@EACH_KIND
def test_models_are_isolated_from_global_generators_threads_and_predictions(kind):
    def run(seed, callback=None):
        return small(seed=seed, **KINDS[kind]).learn(100, callback)

    def predicts(local, _):
        return local["self"].predict(np.zeros(4)) is not None

    before, n_threads = global_states(), torch.get_num_threads()
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(run, range(2), [predicts] * 2))
    assert (global_states(), torch.get_num_threads()) == (before, n_threads)
    torch.rand(1)
    for seed, model in enumerate(together):
        assert_same(model, run(seed))
    assert not np.array_equal(*map(numbers_of, together))


@BOTH
@pytest.mark.parametrize(
    ("name", "spoiled"),
    [
        ("a reward", lambda obs, reward: (obs, np.nan)),
        ("an observation", lambda obs, reward: (obs * np.inf, reward)),
        ("the loss", lambda obs, reward: (obs, 1e30)),
    ],
)
def test_what_is_not_finite_stops_training_and_spares_the_weights(backend, name, spoiled):
    def model():
        env = counter(lambda total, *step: spoiled(*step) if total == 48 else step)
        return small(env, backend=backend, loss="squared", batch_size=500, **UNSCHEDULED)

    stopped = model()
    with pytest.raises(NotFiniteError, match=f"step 48: {name} is NaN or infinite"):
        stopped.learn(100)
    np.testing.assert_array_equal(numbers_of(stopped), numbers_of(model().learn(47)))


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_discrete_observation_outside_its_space_is_refused(shift):
    env = Noise(spaces.Discrete(3, start=4), spoil=lambda _, obs, reward: (obs + shift, reward))
    with pytest.raises(ValueError, match="outside the observation space"):
        small(env, backend="dense").learn(60)


@pytest.mark.parametrize(
    "settings",
    [{"train_freq": 3}, {"train_freq": 5, "gradient_steps": -1}, {"train_freq": (2, "episode")}],
)
def test_updates_come_when_sb3s_do(settings):
    n_envs = 1 if isinstance(settings["train_freq"], tuple) else 2
    ours, theirs = (
        small(make_vec_env(counter, n_envs), each, **settings) for each in (PERDoubleDQN, DQN)
    )
    theirs.set_logger(Logger(None, []))
    assert ours.learn(210)._n_updates == theirs.learn(210)._n_updates


@BOTH
def test_the_target_network_moves_by_tau_at_each_interval(backend):
    model = small(backend=backend, tau=0.25, target_update_interval=50, learning_starts=0)
    first = model.q_net_target.parameters_to_vector()
    model.learn(49)
    np.testing.assert_array_equal(model.q_net_target.parameters_to_vector(), first)
    model.learn(1, reset_num_timesteps=False)
    expected = 0.75 * first + 0.25 * model.q_net.parameters_to_vector()
    np.testing.assert_allclose(model.q_net_target.parameters_to_vector(), expected, atol=1e-7)


def test_an_sb3_script_runs_with_the_class_swapped(tmp_path, capsys):
    model = PERDoubleDQN(
        *(MlpPolicy, "FrozenLake-v1", 1e-3, 500, 10),
        replay_buffer_class=ReplayBuffer,
        replay_buffer_kwargs={"handle_timeout_termination": False},
        optimize_memory_usage=True,
        policy_kwargs={"activation_fn": torch.nn.Tanh, "optimizer_class": torch.optim.RMSprop},
        verbose=1,
    )
    model.learn(total_timesteps=100, log_interval=4).save(tmp_path / "dqn")
    assert {"loss", "n_updates", "exploration_rate"} < set(capsys.readouterr().out.split())
    loaded, env = PERDoubleDQN.load(tmp_path / "dqn"), gym.make("FrozenLake-v1")
    assert isinstance(loaded, DQN)
    np.testing.assert_array_equal(numbers_of(loaded), numbers_of(model))
    env.step(loaded.predict(env.reset()[0])[0])
    env.step(loaded.predict(env.reset()[0], deterministic=True)[0])
    evaluate_policy(loaded, model.get_env(), 2)


def test_a_users_network_learns_in_training_mode_and_acts_in_evaluation_mode():
    seen = set()

    class Watching(FlattenExtractor):
        def forward(self, observations):
            if torch.is_grad_enabled() or len(observations) == 1:
                seen.add((len(observations), self.training))
            return observations

    small(policy_kwargs={"features_extractor_class": Watching}).learn(60)
    assert seen == {(1, False), (20, True)}


@pytest.mark.parametrize("algorithm", [PERDoubleDQN, Rainbow])
def test_it_learns_from_dicts_with_images_and_shifted_spaces(algorithm):
    env = make_vec_env(lambda: Noise(copy.deepcopy(MIXED), spaces.Discrete(3, start=-4)), 2)
    settings = {"learning_rate": 1e-2, "batch_size": 8, "gamma": 0, "train_freq": 1}
    model = small(env, algorithm, "MultiInputPolicy", learning_starts=60, **settings).learn(130)
    assert model.predict(env.reset(), deterministic=True)[0].tolist() == [-2, -2]
    assert model.predict(MIXED.sample())[0] in (-4, -3, -2)


def test_predict_explores_in_each_row_at_the_models_rate():
    model = small().learn(100)
    greedy, _ = model.predict(np.zeros(4), deterministic=True)
    assert (model.predict(np.zeros((4000, 4)))[0] != greedy).mean() == pytest.approx(0.1, abs=0.02)


@BOTH
def test_parameters_set_by_a_callback_are_the_ones_that_go_on_learning(backend):
    donor = small(seed=1).learn(100).get_parameters()
    settings = {"backend": backend, **UNSCHEDULED}

    def sets_at_50(local, _):
        return local["self"].num_timesteps != 51 or local["self"].set_parameters(donor) is None

    stopped = small(**settings).learn(100, lambda local, _: local["self"].num_timesteps != 51)
    stopped.set_parameters(donor)
    stopped.learn(49, reset_num_timesteps=False)
    assert_same(small(**settings).learn(100, sets_at_50), stopped)


def test_it_balances_the_pole():
    settings = {"n_steps": 10, "loss": "squared", "dueling": True, "exploration_fraction": 0.2}
    model = PERDoubleDQN(
        *("MlpPolicy", "CartPole-v1", lambda remaining: 2e-3 * remaining),
        target_update_interval=500,
        seed=0,
        **settings,
    )
    assert evaluate_policy(model.learn(50_000), model.get_env(), 3)[0] > 200


def test_loading_to_predict_needs_no_buffer(tmp_path):
    small().save(tmp_path / "model")
    model = PERDoubleDQN.load(tmp_path / "model", gym.make("CartPole-v1"), buffer_size=10**13)
    model.predict(np.zeros(4))
    with pytest.raises(ValueError, match="GB"):
        model.learn(1)


@pytest.mark.parametrize(
    "policy_kwargs",
    [
        {"net_arch": [10**6, 10**6]},
        {"net_arch": [2] * 10**5},
        {"net_arch": [10**5], "fourier_features": {"n_frequencies": 2**16}},
    ],
)
def test_a_file_with_an_absurd_network_is_refused(policy_kwargs, tmp_path):
    small().save(tmp_path / "model")
    saved = archive.read(tmp_path / "model", "model")
    saved["settings"]["policy_kwargs"] = policy_kwargs
    archive.write(tmp_path / "model", "model", saved)
    with pytest.raises(ValueError, match="net_arch"):
        PERDoubleDQN.load(tmp_path / "model")


def test_another_envs_buffer_is_refused(tmp_path):
    small(make_vec_env("CartPole-v1", 2)).save_replay_buffer(tmp_path / "buffer")
    with pytest.raises(ValueError, match="its n_envs is 2, and the model's is 1"):
        small().load_replay_buffer(tmp_path / "buffer")


def test_a_buffer_with_its_keys_in_another_order_does_not_swap_the_inputs():
    def model(keys, **settings):
        space = spaces.Dict([(key, spaces.Box(ord(key), ord(key), (1,))) for key in keys])
        return small(Noise(space), policy="MultiInputPolicy", **settings).learn(3)

    with pytest.raises(ValueError, match="lists its keys"):
        model("ba").replay_buffer = model("ab").replay_buffer
    own, other = (model(keys, replay_buffer_class=DictReplayBuffer) for keys in ("ba", "ab"))
    own.replay_buffer = other.replay_buffer
    own.train(1, 1)
    first_unit = own.q_net.q_net[0].weight.grad.abs().amax(dim=0)
    assert first_unit[0] / first_unit[1] == pytest.approx(ord("b") / ord("a"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "Pendulum-v1"}, "needs Discrete actions"),
        ({"env": "Blackjack-v1"}, "FlattenObservation"),
        ({"policy": "CnnPolicy"}, "needs images"),
        ({"policy": "MultiInputPolicy"}, "Dict observations"),
        ({"buffer_size": 10**13}, "GB"),
        ({"tau": 2}, r"tau must be a number in \[0, 1\]"),
        ({"train_freq": (1, "epoch")}, "Did you mean 'episode'"),
        ({"loss": "mse"}, "'huber', 'squared'"),
        ({"duelling": True}, "Did you mean 'dueling'"),
        ({"policy_kwargs": {"netarch": [8]}}, "Did you mean 'net_arch'"),
        ({"policy_kwargs": {"net_arch": {"pi": [8]}}}, "list of up to"),
        ({"replay_buffer_class": ReplayBuffer, "prioritized_replay": True}, "leave out one"),
        ({"backend": "dense", "policy_kwargs": {"activation_fn": torch.nn.PReLU}}, "a PReLU"),
        ({"backend": "torch", "fused": True}, "fused=True, but the network runs in torch"),
        ({"algorithm": Rainbow, "v_min": 3, "v_max": 3}, "v_min must be below v_max"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        small(**settings).learn(1)


def test_only_a_wide_network_gets_torchs_threads_and_blas_gets_its_own_back(monkeypatch):
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    seen = []
    with threadpool_limits(2, "blas"):
        for width in (8, 500):
            model = small(policy_kwargs={"net_arch": [width, width]})
            model.learn(1, lambda *_: seen.append(blas_threads()) is None)
        assert [*seen, blas_threads()] == [{1}, {3}, {2}]


def test_a_buffers_own_setting_holds_also_where_it_is_the_buffers_default():
    model = small("CartPole-v1", n_steps=3, replay_buffer_kwargs={"n_steps": 1})
    assert model.replay_buffer.n_steps == model.n_steps == 1


def test_a_loaded_model_warns_of_a_run_too_short_to_learn_without_its_buffer(tmp_path):
    model = small("CartPole-v1", learning_starts=50).learn(100)
    model.save(tmp_path / "model")
    with pytest.warns(UserWarning, match="make no update"):
        type(model).load(tmp_path / "model", "CartPole-v1").learn(50, reset_num_timesteps=False)


def test_runs_that_are_each_shorter_than_train_freq_add_up():
    model = small(train_freq=64, learning_starts=0, gradient_steps=1)
    for _ in range(8):
        model.learn(40)
    assert model._n_updates == 8 * 40 // 64


@pytest.mark.parametrize("algorithm", [PERDoubleDQN, Rainbow])
def test_the_network_alone_saves_and_loads(algorithm, tmp_path):
    network = small(algorithm=algorithm, dueling=True, policy_kwargs={"layer_norm": True}).q_net
    network.save(tmp_path / "network")
    loaded, seen = type(network).load(tmp_path / "network", "cpu"), torch.ones(1, 4)
    assert torch.equal(loaded(seen), network.cpu()(seen))


def test_chunks_that_never_get_past_the_warm_up_are_named(tmp_path):
    small(learning_starts=50).learn(20).save(tmp_path / "model")
    with pytest.warns(UserWarning, match="will make no update"):
        PERDoubleDQN.load(tmp_path / "model", "CartPole-v1").learn(20, reset_num_timesteps=False)
