"""One update, against hand-worked numbers, SB3's DQN and torch's autograd."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from deep_models import Noise, numbers_of, small
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from rlsuite_agents import PERDoubleDQN, Rainbow
from rlsuite_agents.deep.networks import duel
from rlsuite_agents.deep.objectives import project

BOTH = pytest.mark.parametrize("backend", ["dense", "torch"])
LINE = spaces.Box(-9, 9, (1,))


def constant_model(online, target, rewards, **settings):
    """Its action values are its biases, and each stored step took action 0."""
    settings = {"gamma": 0.9, "per_alpha": 1, "per_beta": 1, "learning_rate": 0} | settings
    model = small(Noise(LINE), policy_kwargs={"net_arch": []}, **settings)
    for network, values in ((model.q_net, online), (model.q_net_target, target)):
        network.q_net[0].bias.data[:] = torch.tensor(values)
    for reward in rewards:
        model.replay_buffer.add([0], [0], [0], [reward], [False], [{}])
    return model


@BOTH
@pytest.mark.parametrize(("double_q", "target"), [(True, 3.7), (False, 10)])
def test_double_q_takes_its_argmax_from_the_online_network(backend, double_q, target):
    model = constant_model([1, 5, 2], [10, 3, 7], [1], backend=backend, double_q=double_q)
    model.train(1, 1)
    assert model.replay_buffer.priorities == pytest.approx([target - 1], abs=1e-5)


@BOTH
@pytest.mark.parametrize(("loss", "rewards"), [("huber", [1.5, 3.5]), ("squared", [1, 3**0.5])])
def test_each_loss_is_weighted_once_by_its_own_weight(backend, loss, rewards):
    model = constant_model([0, 0, 0], [0, 0, 0], rewards, backend=backend, loss=loss)
    model.replay_buffer.update_priorities([0, 1], [1, 2])
    model.train(1, 3)  # draws the losses [1, 3, 3], with the weights [1, 0.5, 0.5]
    assert model._counts["loss"] == pytest.approx(4 / 3, rel=1e-5)


def test_beta_rises_to_one_over_the_run():
    model, weights = small(per_beta=0.2, per_alpha=1, train_freq=40, learning_rate=0), []

    def note(local, _):
        if model.num_timesteps == 40:
            model.replay_buffer.update_priorities([0], [0.01 - 1e-6])  # all the others have 1
        if model.num_timesteps == 41:
            weights.append(model._choice.backend.batch.weights.min())
        return True

    model.learn(80, note)
    assert weights == pytest.approx([0.01**0.6])


@BOTH
def test_a_priority_is_the_unweighted_error(backend):
    model = constant_model([0, 0, 0], [0, 0, 0], [0, 2], backend=backend)
    model.replay_buffer.update_priorities([0, 1], [1, 4])
    model.train(1, 5)
    assert model.replay_buffer.priorities == pytest.approx([1e-6, 2 + 1e-6], rel=1e-9)


def test_the_dueling_mean_is_over_actions():
    assert duel(torch.tensor([[1.0, 3, 0], [10, 30, 0]])).tolist() == [[-1, 1], [-10, 10]]


@pytest.mark.parametrize(
    ("reward", "expected"), [(0, [0, 1, 0]), (0.5, [0, 0.5, 0.5]), (5, [0, 0, 1]), (-5, [1, 0, 0])]
)
def test_the_projection_keeps_all_its_mass(reward, expected):
    probabilities, support = torch.tensor([[0.25, 0.25, 0.5]]), torch.tensor([-1.0, 0, 1])
    assert project(torch.full((1, 3), float(reward)), probabilities, support).tolist() == [expected]


def test_noise_is_new_in_both_networks_at_each_update(monkeypatch):
    model, seen = small(algorithm=Rainbow).learn(40), []
    for network in (model.q_net, model.q_net_target):

        def logits(obs, noise, plain=network.logits):
            seen.append(tuple(noise.tolist()))
            return plain(obs, noise)

        monkeypatch.setattr(network, "logits", logits)
    model.train(2, 4)
    assert len(set(seen)) == len(seen) == 6


def test_rainbow_is_noisy_unless_deterministic():
    model, states = small(algorithm=Rainbow), np.random.default_rng(0).normal(size=(30, 4))

    def choices(deterministic):
        return {tuple(model.predict(states, deterministic=deterministic)[0]) for _ in range(20)}

    assert len(choices(True)) == 1 < len(choices(False))


def ends_of(model):
    assert torch.equal(model.q_net.support, model.q_net_target.support)
    return model.q_net.support[[0, -1]].tolist()


@pytest.mark.parametrize(
    ("rewards", "settings", "ends"),
    [
        ([1, 2, -3], {}, [-10, 10]),
        ([20, 20, 20], {}, [-10, 35 + 9]),  # the highest return, and a fifth of the range more
        ([-40, 60, 20], {"v_min": 0}, [0, 70 + 14]),
        ([-20, -20, 0], {}, [-30 - 8, 10]),
        ([20, 20, 20], {"v_max": -20}, [-30, -20]),
        ([20, 20, -20], {"v_min": 1, "v_max": 2}, [1, 2]),
        ([20, 20, 20], {"gamma": 1}, [-10, 40 + 10]),  # the time limit ends the first return
    ],
)
@pytest.mark.parametrize("buffer", [None, ReplayBuffer])
def test_rainbows_range_covers_the_returns_unless_it_is_given(rewards, settings, ends, buffer):
    settings = {"gamma": 0.5, "n_steps": 1, "replay_buffer_class": buffer} | settings
    model = small(Noise(LINE), Rainbow, **settings)
    for step, reward in enumerate([*rewards, 9]):  # an ending comes before the 9
        info = {"TimeLimit.truncated": step == 0}
        model.replay_buffer.add([0], [0], np.zeros(1), [reward], [step in (0, 2)], [info])
    model.train(1, 1)
    assert ends_of(model) == pytest.approx(ends)


@pytest.mark.parametrize("backend", ["dense", "torch"])
def test_rainbows_range_follows_a_prize_that_comes_late(backend):
    def late_prize(total, observation, is_last_action):
        return observation, (total > 50) * (20 + 80 * is_last_action)

    env = Noise(spaces.Discrete(1), spaces.Discrete(2), length=1, spoil=late_prize)
    settings = {
        "learning_rate": 0.02,
        "buffer_size": 40,
        "train_freq": 1,
        "epsilon": 0.5,
        "seed": 0,
    }
    model = Rainbow("MlpPolicy", env, learning_starts=9, n_atoms=11, backend=backend, **settings)
    assert ends_of(model.learn(50)) == [-10, 10]
    model.learn(200, reset_num_timesteps=False)
    assert model.q_net(torch.zeros(1))[0].tolist() == pytest.approx([20, 100], abs=12)


@BOTH
@pytest.mark.parametrize(
    ("reward", "highest"),
    [(lambda total: 500 * (total == 1400), 500), (lambda total: 1, (1 - 0.999**2600) / 0.001)],
)
def test_rainbows_range_misses_no_step_of_a_long_rollout(backend, reward, highest):
    env = Noise(LINE, length=None, spoil=lambda total, obs, _: (obs, reward(total)))
    settings = {"gamma": 0.999, "train_freq": 1300, "buffer_size": 2600, "exploration_final_eps": 1}
    model = small(env, Rainbow, backend=backend, learning_starts=2599, **settings)
    model._n_updates = 1  # as in a model that was loaded
    assert ends_of(model.learn(2600)) == pytest.approx([-10, highest + (highest + 10) / 5])


def test_ends_that_are_given_hold_over_those_in_a_file(tmp_path):
    small(algorithm=Rainbow, v_max=30).save(tmp_path / "model")
    assert ends_of(Rainbow.load(tmp_path / "model", v_max=None)) == [-10, 30]
    assert ends_of(Rainbow.load(tmp_path / "model", v_min=0, v_max=100)) == [0, 100]
    model = small(algorithm=Rainbow, v_min=40)
    model.set_parameters(tmp_path / "model")
    assert ends_of(model) == [40, 50]


def test_rainbows_range_goes_by_normalised_rewards():
    env = Noise(LINE, spoil=lambda total, observation, reward: (observation, 1000 * reward))
    model = small(VecNormalize(make_vec_env(lambda: env)), Rainbow, gamma=0.5).learn(40)
    assert ends_of(model) == [-10, 10]


def test_older_rainbow_weights_still_fit():
    model = small(algorithm=Rainbow)
    older = model.get_parameters()
    for name in ("q_net", "q_net_target"):
        older["policy"][f"{name}.is_support_set"] = torch.tensor(True)
        older["policy"][f"{name}.support"] = torch.linspace(-10, 100, 51)
    model.set_parameters(older)
    assert ends_of(model.learn(40)) == [-10, 100]


@BOTH
def test_with_every_switch_off_an_update_is_sb3s(backend, monkeypatch):
    settings = {"learning_rate": 1e-2, "max_grad_norm": 0.3, "policy_kwargs": {"net_arch": [9]}}
    off = {"double_q": False, "prioritized_replay": False, "learning_starts": 1000}
    ours = small(backend=backend, **off, **settings).learn(200)
    theirs = DQN("MlpPolicy", "CartPole-v1", buffer_size=1, device="cpu", **settings)
    theirs.set_logger(Logger(None, []))
    theirs.set_parameters({"policy": ours.policy.state_dict()}, exact_match=False)
    everything = ReplayBufferSamples(*ours.replay_buffer.sample(200)[:5])
    monkeypatch.setattr(theirs.replay_buffer, "sample", lambda *_, **__: everything)
    for model in (ours, theirs):
        model.train(10, 200)
    np.testing.assert_allclose(numbers_of(ours), numbers_of(theirs), atol=1e-5)


def random_settings(seed):
    random = np.random.default_rng(seed)
    space = [
        spaces.Box(-1, 1, (2, 3)),
        spaces.Discrete(6, start=-2),
        spaces.MultiDiscrete([3, 4], start=[1, -5]),
        spaces.Box(0, 1, (2,), np.float64),
        spaces.Dict(
            b=spaces.Discrete(3, start=1), a=spaces.Box(0, 1, (2, 2)), c=spaces.MultiBinary(2)
        ),
    ][seed % 5]
    policy = {"net_arch": random.integers(1, 40, random.integers(4)).tolist()}
    policy["optimizer_kwargs"] = {"betas": (0.8, 0.99), "eps": 1e-5}
    if seed % 3 == 0:
        policy["optimizer_class"] = torch.optim.AdamW
        policy["optimizer_kwargs"]["weight_decay"] = 0.5
    if seed % 7 == 1:
        policy |= {"activation_fn": torch.nn.Tanh, "layer_norm": True}
    if seed % 5 == 3:
        policy["fourier_features"] = {"n_frequencies": 5, "scale": 20}
    env = Noise(space, spaces.Discrete(int(random.integers(1, 7)), start=3))
    rainbow = {"algorithm": Rainbow, "n_atoms": int(random.integers(2, 40)), "loss": "huber"}
    return {
        "env": VecNormalize(make_vec_env(lambda: env, 1)) if seed % 10 in (0, 3) else env,
        "algorithm": PERDoubleDQN,
        "policy": "MultiInputPolicy" if seed % 5 == 4 else "MlpPolicy",
        "policy_kwargs": policy,
        "batch_size": int(random.integers(1, 50)),
        "dueling": bool(random.integers(2)),
        "double_q": bool(random.integers(2)),
        "loss": str(random.choice(["huber", "squared"])),
        "n_steps": int(random.integers(1, 4)),
        "tau": float(random.choice([1, 0.3])),
        "max_grad_norm": float(random.choice([0.05, np.inf])),
        "learning_rate": lambda remaining: 1e-2 * remaining,
        "seed": seed,
    } | (rainbow if seed % 2 else {})


@pytest.mark.parametrize("seed", range(20))
def test_dense_training_follows_torch_training(seed):
    dense, eager = (
        small(backend=each, **random_settings(seed)).learn(80) for each in ("dense", "torch")
    )
    assert dense._n_updates == 13
    np.testing.assert_allclose(numbers_of(dense), numbers_of(eager), atol=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_dense_gradients_are_autograds(seed):
    settings = {"max_grad_norm": np.inf, "learning_starts": 1000}
    dense, eager = (
        small(backend=each, **random_settings(seed) | settings).learn(60)
        for each in ("dense", "torch")
    )
    for model in (dense, eager):
        model.train(1, model.batch_size)
    expected = torch.cat([each.grad.flatten() for each in eager.q_net.parameters()])
    assert expected.any()
    found = torch.cat([each.grad.flatten() for each in dense.q_net.parameters()])
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "settings", [{"backend": "dense"}, {"backend": "torch"}, {"algorithm": Rainbow, "noise_std": 0}]
)
def test_a_time_limit_is_no_ending(settings):
    env = Noise(spaces.Discrete(1), spaces.Discrete(1), length=None)
    quick = {"learning_rate": 0.03, "train_freq": 1, "target_update_interval": 1, "gamma": 0.5}
    model = small(gym.wrappers.TimeLimit(env, 1), **quick, **settings).learn(250)
    assert model.q_net(torch.zeros(1)).item() == pytest.approx(2, abs=0.05)
