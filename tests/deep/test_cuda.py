"""The torch back end on a GPU."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from deep_models import assert_same, numbers_of, small
from stable_baselines3.common.utils import LinearSchedule

from rlsuite_agents import PERDoubleDQN, Rainbow

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


CASES = {
    "every switch": lambda: {"dueling": True, "n_steps": 3, "tau": 0.1, "max_grad_norm": 0.05},
    "schedule": lambda: {"learning_rate": LinearSchedule(1e-2, 0, 1)},
    "rainbow": lambda: {"algorithm": Rainbow},
}


@pytest.mark.parametrize("case", CASES)
def test_the_gpu_follows_the_cpu(case):
    gpu, cpu = (small(device=each, **CASES[case]()).learn(70) for each in ("cuda", "cpu"))
    np.testing.assert_allclose(numbers_of(gpu), numbers_of(cpu), atol=2e-4)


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


def test_auto_takes_the_cpu_only_where_the_dense_back_end_applies():
    assert small(device="auto").device.type == "cpu"
    assert small(algorithm=Rainbow, device="auto").device.type == "cuda"
