"""Graph replay against eager updates. These need a GPU."""

import copy
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
import torch
from deep_models import MIXED, Noise, assert_same, numbers_of, small
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

from rlsuite_agents import NotFiniteError, PERDoubleDQN, Rainbow

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def graphs_of(model):
    return [each.graph for each in (model._choice.backend.updating, model._choice.backend.acting)]


class Peeking(FlattenExtractor):
    def forward(self, observations):
        return observations * (2 if observations.sum().item() > 0 else 1)


class Normed(FlattenExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.flatten = torch.nn.BatchNorm1d(self.features_dim)


CASES = {
    "plain": lambda: {"double_q": False, "prioritized_replay": False},
    "every switch": lambda: {"dueling": True, "n_steps": 3, "tau": 0.1, "max_grad_norm": 0.05},
    "schedule": lambda: {"learning_rate": LinearSchedule(1e-2, 0, 1)},
    "rainbow": lambda: {"algorithm": Rainbow},
    "rmsprop": lambda: {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}},
    "batch norm": lambda: {"policy_kwargs": {"features_extractor_class": Normed}},
    "normalized": lambda: {"env": VecNormalize(make_vec_env("CartPole-v1", 3))},
    "one-hot": lambda: {"env": "FrozenLake-v1"},
    "dict": lambda: {"env": Noise(copy.deepcopy(MIXED)), "policy": "MultiInputPolicy"},
}


@pytest.mark.parametrize("case", CASES)
def test_replayed_graphs_give_the_bits_of_eager_updates(case, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    replayed = small(device="cuda", cuda_graphs=True, **CASES[case]()).learn(400)
    eager = small(device="cuda", cuda_graphs=False, **CASES[case]()).learn(400)
    assert all(graphs_of(replayed))
    assert not any(graphs_of(eager))
    assert_same(replayed, eager)


@pytest.mark.parametrize("case", ["every switch", "schedule", "rainbow"])
def test_the_gpu_follows_the_cpu(case):
    gpu, cpu = (small(device=each, **CASES[case]()).learn(70) for each in ("cuda", "cpu"))
    np.testing.assert_allclose(numbers_of(gpu), numbers_of(cpu), atol=2e-4)


def test_a_users_own_layers_run_eagerly():
    model = small(device="cuda", policy_kwargs={"features_extractor_class": Peeking}).learn(200)
    assert not any(graphs_of(model))
    assert torch.rand(3, device="cuda").isfinite().all()
    assert all(graphs_of(small(device="cuda").learn(200)))


def test_a_graph_leaves_the_last_good_weights_after_an_infinite_loss():
    model = small(device="cuda", loss="squared").learn(200)
    before = numbers_of(model)
    model.replay_buffer.transitions["reward"] = 1e30
    with pytest.raises(NotFiniteError, match="the loss"):
        model.train(1, model.batch_size)
    np.testing.assert_array_equal(numbers_of(model), before)


@pytest.mark.parametrize("algorithm", [PERDoubleDQN, Rainbow])
def test_a_split_run_on_the_gpu_equals_the_unbroken_one(algorithm, tmp_path):
    def model():
        return small("Banana-v0", algorithm, device="cuda", exploration_decay=0.5, per_beta=1)

    first = model().learn(173)
    first.save(tmp_path / "model")
    first.save_replay_buffer(tmp_path / "buffer")
    second = algorithm.load(tmp_path / "model", gym.make("Banana-v0"), device="cuda")
    second.load_replay_buffer(tmp_path / "buffer")
    assert_same(second.learn(227, reset_num_timesteps=False), model().learn(400))
    on_cpu = algorithm.load(tmp_path / "model", gym.make("Banana-v0"), device="cpu")
    np.testing.assert_array_equal(numbers_of(on_cpu), numbers_of(first))
    on_cpu.learn(100, reset_num_timesteps=False)


def test_graphs_see_parameters_that_are_set_after_capture():
    donor = small(seed=1).learn(100).get_parameters()
    models = [small(device="cuda", cuda_graphs=each).learn(100) for each in (True, False)]
    for model in models:
        model.set_parameters(donor)
        model.learn(100)
    assert_same(*models)


def test_models_in_threads_give_what_they_give_alone():
    def run(seed):
        return small(algorithm=Rainbow, device="cuda", seed=seed).learn(300)

    before = torch.cuda.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        for seed, model in enumerate(list(pool.map(run, range(3)))):
            assert_same(model, run(seed))
    assert torch.equal(torch.cuda.get_rng_state(), before)


def test_auto_takes_the_cpu_only_for_a_small_dense_network():
    assert small(device="auto").device.type == "cpu"
    assert small(algorithm=Rainbow, device="auto").device.type == "cpu"
    assert small(backend="torch", device="auto").device.type == "cuda"
    assert small(policy_kwargs={"net_arch": [2000, 2000]}, device="auto").device.type == "cuda"
