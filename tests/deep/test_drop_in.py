"""SB3 scripts with the class swapped: its loop, its buffers, its files and its values."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from deep_models import Noise, assert_same, numbers_of, small
from gymnasium import spaces
from sb3_contrib import QRDQN
from stable_baselines3 import DQN, PPO, HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from rlsuite_agents import PERDoubleDQN, Rainbow

METHODS = [
    *("predict", "collect_rollouts", "train", "_sample_action", "_store_transition", "_on_step"),
    *("_update_learning_rate", "_update_info_buffer", "_update_current_progress_remaining"),
]


def passing_on(base, name):
    """A subclass that notes the step of each call of one method."""

    def method(self, *args, **kwargs):
        self.calls = [*getattr(self, "calls", []), self.num_timesteps]
        return getattr(base, name)(self, *args, **kwargs)

    return type("Own", (base,), {name: method})


def quiet(model):
    model.set_logger(Logger(None, []))
    return model


@pytest.mark.parametrize(
    ("algorithm", "name"), [*((PERDoubleDQN, name) for name in METHODS), (Rainbow, "predict")]
)
def test_an_overridden_method_is_called_when_sb3_calls_it(algorithm, name):
    ours, theirs = (quiet(small(algorithm=passing_on(each, name))) for each in (algorithm, DQN))
    assert ours.learn(60).calls == theirs.learn(60).calls


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (
            lambda: "CartPole-v1",
            {"learning_rate": lambda left: left / 99, "exploration_decay": 0.9},
        ),
        (lambda: make_vec_env("CartPole-v1", 3), {"n_steps": 3, "gradient_steps": -1}),
        (lambda: "FrozenLake-v1", {"train_freq": (2, "episode"), "backend": "torch"}),
        (lambda: VecNormalize(make_vec_env("CartPole-v1", 2)), {}),
        (lambda: Noise(spaces.Dict(a=spaces.Discrete(3))), {"policy": "MultiInputPolicy"}),
    ],
)
def test_sb3s_loop_gives_the_bits_of_ours(env, settings):
    own = small(env(), passing_on(PERDoubleDQN, "_on_step"), **settings).learn(150)
    assert_same(own, small(env(), **settings).learn(150))


def test_a_rollout_of_episodes_goes_on_across_calls_on_sb3s_loop():
    def model(algorithm):
        settings = {"train_freq": (3, "episode"), "learning_starts": 0}
        return small(Noise(spaces.Discrete(2)), algorithm, **settings).learn(17)

    for each in map(model, (PERDoubleDQN, passing_on(PERDoubleDQN, "_on_step"))):
        assert each._n_updates == 0
        assert each.learn(5, reset_num_timesteps=False)._n_updates == 1  # at step 21


@pytest.mark.parametrize("split", [76, 77])
def test_a_checkpoint_on_sb3s_loop_resumes_to_the_bit(split, tmp_path):
    own = passing_on(PERDoubleDQN, "train")
    whole = small(algorithm=own).learn(120, CheckpointCallback(split, tmp_path, "m", True))
    resumed = own.load(tmp_path / f"m_{split}_steps", gym.make("CartPole-v1"))
    resumed.load_replay_buffer(tmp_path / f"m_replay_buffer_{split}_steps.pkl")
    assert_same(resumed.learn(120 - split, reset_num_timesteps=False), whole)


class Diary(BaseCallback):
    def __init__(self):
        super().__init__()
        self.entries = []

    def _on_step(self):
        model, logged = self.model, self.logger.name_to_value
        is_old = not np.array_equal(model._last_obs, self.locals["new_obs"])
        counts = model.replay_buffer.size(), model._n_updates, model._n_calls
        has_gradient = next(model.q_net.parameters()).grad is not None
        shown = [logged.get(f"train/{key}") for key in ("n_updates", "learning_rate")]
        rollout = self.locals["num_collected_steps"]
        self.entries.append(
            (is_old, *counts, has_gradient, "train/loss" in logged, *shown, rollout)
        )
        return True


class RolloutDiary(Diary):
    def _on_rollout_start(self):
        self.entries.append(("start", self.model._n_updates))

    def _on_rollout_end(self):
        self.entries.append(("end", self.model._n_updates))


@pytest.mark.parametrize("diary", [Diary, RolloutDiary])
@pytest.mark.parametrize("backend", ["dense", "torch"])
def test_a_callback_sees_the_model_as_it_sees_sb3s(diary, backend):
    ours, theirs = diary(), diary()
    small(backend=backend).learn(60, ours, log_interval=None)
    quiet(small(algorithm=DQN)).learn(60, theirs, log_interval=None)
    assert ours.entries == theirs.entries
    assert theirs.locals.keys() <= ours.locals.keys()


def test_a_stop_stores_its_step_and_leaves_the_weights():
    seen = []

    def stop(local, _):
        seen[:] = [numbers_of(local["self"])]
        return local["self"].num_timesteps < 48

    model = small().learn(100, stop)
    assert model.replay_buffer.size() == 48
    np.testing.assert_array_equal(numbers_of(model), seen[0])


def test_log_interval_none_logs_nothing(capsys):
    small(verbose=1).learn(100, log_interval=None)
    assert "total_timesteps" not in capsys.readouterr().out


@pytest.mark.parametrize("space", [spaces.Box(-1, 1, (2, 2)), spaces.Discrete(5)])
def test_the_buffers_arrays_are_sb3s(space):
    def env():
        return gym.wrappers.TimeLimit(Noise(space), 7 if lengths.pop() else 3)

    lengths = [0, 1]
    ours = small(make_vec_env(env, 2), buffer_size=20).replay_buffer
    theirs, lengths = ReplayBuffer(20, space, ours.action_space, n_envs=2), [0, 1]
    envs = make_vec_env(env, 2)
    obs = envs.reset()
    for step in range(27):
        actions = np.array([step % 3, 1])
        new_obs, *results = envs.step(actions)
        for buffer in (ours, theirs):
            buffer.add(obs, new_obs, actions, *results)
        obs = new_obs
    for name in ("observations", "next_observations", "actions", "rewards", "dones", "timeouts"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), name, strict=True)
    assert (ours.pos, ours.full) == (theirs.pos, theirs.full)
    with pytest.raises(ValueError, match="read-only"):
        ours.observations[0] = 0


def test_with_sb3s_buffer_and_every_switch_off_training_is_sb3s():
    ours = small(double_q=False, replay_buffer_class=ReplayBuffer, learning_starts=99).learn(60)
    theirs = quiet(small(algorithm=DQN))
    theirs.set_parameters({"policy": ours.policy.state_dict()}, exact_match=False)
    theirs.replay_buffer = ours.replay_buffer
    for model in (ours, theirs):
        np.random.seed(0)
        model.train(10, 16)
    assert type(ours.replay_buffer) is ReplayBuffer
    np.testing.assert_allclose(numbers_of(ours), numbers_of(theirs), atol=1e-6)


def test_a_new_run_cuts_the_episode_in_a_buffer_that_shares_observations():
    options = {"replay_buffer_kwargs": {"handle_timeout_termination": False}}
    model = small(replay_buffer_class=ReplayBuffer, optimize_memory_usage=True, **options)
    assert model.learn(3).learn(2).replay_buffer.dones[:5, 0].tolist() == [0, 0, 1, 0, 0]


def test_a_loaded_buffer_treats_time_limits_as_the_model_asks(tmp_path):
    options = {"replay_buffer_kwargs": {"handle_timeout_termination": False}}
    model = small(gym.make("CartPole-v1", max_episode_steps=1), **options)
    model.save_replay_buffer(tmp_path / "buffer")
    model.load_replay_buffer(tmp_path / "buffer")
    assert model.learn(1).replay_buffer.sample(1).dones.item() == 1


def test_frames_stacked_outside_vec_normalize_are_stored_as_the_model_saw_them():
    model = small(VecFrameStack(VecNormalize(make_vec_env("CartPole-v1")), 2)).learn(32)
    assert model._n_updates == 1
    np.testing.assert_array_equal(model.replay_buffer.next_observations[31], model._last_obs)


def test_a_buffers_own_sample_sees_beta_rise_to_one():
    model, seen = small(per_beta=0.2, train_freq=20), []
    sample = model.replay_buffer.sample

    def noting(*args, **kwargs):
        seen.append(model.replay_buffer.beta)
        return sample(*args, **kwargs)

    model.replay_buffer.sample = noting
    assert model.learn(80).per_beta == 0.2
    assert seen == pytest.approx([0.6, 0.8, 1])


def test_the_target_network_takes_over_batch_norms_statistics():
    class Normed(FlattenExtractor):
        def __init__(self, space):
            super().__init__(space)
            self.flatten = torch.nn.BatchNorm1d(self.features_dim)

    model = small(policy_kwargs={"features_extractor_class": Normed}, tau=0.5).learn(50)
    assert model.batch_norm_stats[0].any()
    torch.testing.assert_close(model.batch_norm_stats_target, model.batch_norm_stats)


def test_hindsight_replay_is_used_and_saved(tmp_path):
    options = {"replay_buffer_kwargs": {"copy_info_dict": True}, "learning_starts": 20}
    env = BitFlippingEnv(4, continuous=False)
    model = small(env, policy="MultiInputPolicy", replay_buffer_class=HerReplayBuffer, **options)
    model.learn(60).save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = PERDoubleDQN.load(tmp_path / "model", env)
    loaded.load_replay_buffer(tmp_path / "buffer", truncate_last_traj=False)
    np.testing.assert_array_equal(loaded.replay_buffer.ep_length, model.replay_buffer.ep_length)
    assert loaded.learn(8, reset_num_timesteps=False)._n_updates == model._n_updates + 2 == 12


def test_a_late_priority_does_not_land_on_a_newer_transition():
    buffer = small(buffer_size=4, per_alpha=1).learn(4).replay_buffer
    old = buffer.sample(4).indices
    buffer.add(np.zeros(4), np.zeros(4), [0], [0], [False], [{}])
    buffer.sample(4)
    buffer.update_priorities(old, [5, 2, 3, 4])
    assert buffer.priorities == pytest.approx([1, 2, 3, 4], abs=1e-5)


def test_a_replaced_optimizer_comes_back_from_the_file(tmp_path):
    model = small()
    model.policy.optimizer = torch.optim.RMSprop(model.q_net.q_net[-1].parameters(), alpha=0.5)
    model.learn(50).save(tmp_path / "model")
    loaded = PERDoubleDQN.load(tmp_path / "model")
    assert type(loaded.policy.optimizer) is torch.optim.RMSprop
    assert loaded.policy.optimizer.param_groups[0]["alpha"] == 0.5
    np.testing.assert_array_equal(numbers_of(loaded), numbers_of(model))


@pytest.fixture
def no_unpickling(monkeypatch):
    monkeypatch.setattr("cloudpickle.loads", pytest.fail)


def test_a_file_of_sb3s_dqn_is_read_without_unpickling(tmp_path, no_unpickling):
    network = {"net_arch": [7], "activation_fn": torch.nn.Tanh}
    settings = {"train_freq": (2, "episode"), "gamma": 0.9, "learning_rate": lambda left: left / 99}
    theirs = quiet(small(algorithm=DQN, policy_kwargs=network, **settings)).learn(150)
    theirs.save(tmp_path / "dqn")
    with pytest.warns(UserWarning, match="take their defaults: learning_rate"):
        ours = PERDoubleDQN.load(tmp_path / "dqn", "CartPole-v1")
    np.testing.assert_array_equal(numbers_of(ours), numbers_of(theirs))
    for name in ("train_freq", "gamma", "policy_kwargs", "num_timesteps", "exploration_rate"):
        assert getattr(ours, name) == getattr(theirs, name)
    fresh = small(policy_kwargs=network)
    fresh.set_parameters(tmp_path / "dqn")
    np.testing.assert_array_equal(numbers_of(fresh), numbers_of(theirs))


class Doubling(FlattenExtractor):
    def forward(self, observations):
        return 2 * observations


def test_what_an_sb3_file_cannot_tell_is_asked_for(tmp_path, no_unpickling):
    network = {"features_extractor_class": Doubling}
    small(algorithm=DQN, policy_kwargs=network).save(tmp_path / "dqn")
    PPO("MlpPolicy", "CartPole-v1", device="cpu").save(tmp_path / "ppo")
    QRDQN("MlpPolicy", "CartPole-v1", buffer_size=1, device="cpu").save(tmp_path / "qrdqn")
    for name, env, message in [
        ("qrdqn", "CartPole-v1", "stock Stable-Baselines3"),
        ("dqn", None, "needs the env"),
        ("dqn", "CartPole-v1", "custom_objects={'policy_kwargs'"),
        ("ppo", "CartPole-v1", "stock Stable-Baselines3"),
    ]:
        with pytest.raises(ValueError, match=message):
            PERDoubleDQN.load(tmp_path / name, env)
    loaded = PERDoubleDQN.load(tmp_path / "dqn", "CartPole-v1", policy_kwargs=network)
    assert type(loaded.q_net.features_extractor) is Doubling


@pytest.mark.parametrize("algorithm", [DQN, PERDoubleDQN])
def test_only_what_a_file_lacks_of_policy_kwargs_is_needed_again(algorithm, tmp_path):
    own, path = {"features_extractor_class": Doubling}, tmp_path / "model"
    small(algorithm=algorithm, policy_kwargs=own | {"activation_fn": torch.nn.Tanh}).save(path)
    loaded = PERDoubleDQN.load(path, "CartPole-v1", custom_objects={"policy_kwargs": own})
    assert loaded.policy.activation_fn is torch.nn.Tanh
    with pytest.raises(ValueError, match="Pass it again"):
        PERDoubleDQN.load(path, "CartPole-v1", policy_kwargs={"activation_fn": torch.nn.Tanh})


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("algorithm", [PERDoubleDQN, Rainbow])
def test_a_traced_or_exported_policy_takes_any_batch_size(algorithm):
    policy, batch = small(algorithm=algorithm, dueling=True).policy, torch.randn(9, 4)
    traced = torch.jit.trace(policy.eval(), batch[:1])
    shapes = [{0: torch.export.Dim("batch")}]
    exported = torch.export.export(policy, (batch[:2],), dynamic_shapes=shapes).module()
    assert traced(batch).tolist() == exported(batch).tolist() == policy(batch).tolist()


@pytest.mark.filterwarnings("ignore:The number of environments")
@pytest.mark.parametrize(
    "settings",
    [
        {"learning_starts": 10.5, "target_update_interval": 1e2, "tau": 0},
        {"learning_starts": -1, "target_update_interval": 0, "gradient_steps": -2},
        {"learning_starts": np.inf, "stats_window_size": 0, "max_grad_norm": 0},
        {"exploration_initial_eps": 2, "exploration_fraction": 3, "gamma": np.float32(0.5)},
    ],
)
def test_odd_values_that_sb3_takes_mean_the_same(settings):
    ours, theirs = (quiet(small(algorithm=each, **settings)) for each in (PERDoubleDQN, DQN))
    assert ours.learn(119 / 3)._n_updates == theirs.learn(40)._n_updates
    assert ours.exploration_rate == pytest.approx(theirs.exploration_rate)
