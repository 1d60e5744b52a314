"""One update, against hand-worked numbers, SB3's DQN and torch's autograd."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from deep_models import Noise, numbers_of, small
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from rlsuite_agents import Rainbow
from rlsuite_agents.deep.targets import duel, project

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
    chances, support = torch.tensor([[0.25, 0.25, 0.5]]), torch.tensor([-1.0, 0, 1])
    assert project(torch.full((1, 3), float(reward)), chances, support).tolist() == [expected]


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


@pytest.mark.parametrize(
    ("env", "settings", "ends"),
    [
        ("CartPole-v1", {}, [-10, 100]),
        ("MountainCar-v0", {"gamma": 0.98}, [-50, 10]),
        ("CartPole-v1", {"v_min": 0}, [0, 100]),
        ("CartPole-v1", {"v_max": -20}, [-30, -20]),
        ("CartPole-v1", {"v_min": 1, "v_max": 2}, [1, 2]),
    ],
)
def test_rainbows_support_covers_the_rewards_seen_unless_it_is_given(env, settings, ends):
    model = small(env, Rainbow, **settings).learn(40)
    for network in (model.q_net, model.q_net_target):
        assert network.support[[0, -1]].tolist() == pytest.approx(ends)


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
    ][seed % 4]
    policy = {"net_arch": random.integers(1, 40, random.integers(4)).tolist()}
    policy["optimizer_kwargs"] = {"betas": (0.8, 0.99), "eps": 1e-5}
    if seed % 3 == 0:
        policy["optimizer_class"] = torch.optim.AdamW
        policy["optimizer_kwargs"]["weight_decay"] = 0.5
    if seed % 4 == 3:
        policy["fourier_features"] = {"n_frequencies": 5, "scale": 20}
    return {
        "env": Noise(space, spaces.Discrete(int(random.integers(1, 7)), start=3)),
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
    }


@pytest.mark.parametrize("seed", range(16))
def test_dense_training_follows_torch_training(seed):
    dense, eager = (
        small(backend=each, **random_settings(seed)).learn(80) for each in ("dense", "torch")
    )
    assert dense._n_updates == 13
    np.testing.assert_allclose(numbers_of(dense), numbers_of(eager), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("seed", range(8))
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
