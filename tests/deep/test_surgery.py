"""Work by hand on a deep model's network, optimizer and buffer, against SB3's DQN."""

import copy

import numpy as np
import pytest
import torch
from deep_models import numbers_of, small
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.logger import Logger
from torch import nn

from rlsuite_agents import PERDoubleDQN, Rainbow


def quiet(algorithm, **settings):
    model = small(algorithm=algorithm, **settings)
    model.set_logger(Logger(None, []))
    return model


def networks(model):
    return model.q_net.q_net, model.q_net_target.q_net


def train_the_last_layer(model):
    model.policy.optimizer = torch.optim.Adam(model.q_net.q_net[-1].parameters())


def transpose_memory(model):
    weight = model.q_net.q_net[2].weight
    weight.data = weight.data.t().contiguous().t()
    model.policy.optimizer = torch.optim.Adam(model.q_net.parameters())


def drop_a_bias(model):
    for each in networks(model):
        each[2].bias = None


def share_a_layer(model):
    model.q_net_target.q_net[0] = model.q_net.q_net[0]


def restart_adam_for_one_layer(model):
    for state in list(model.policy.optimizer.state.values())[-2:]:
        for tensor in state.values():
            tensor.zero_()


def unfreeze_late(model):
    model.q_net.q_net[0].requires_grad_(False)
    model.train(20, 8)
    model.q_net.q_net[0].requires_grad_(True)


def halve_as_a_vector(model):
    vector = nn.utils.parameters_to_vector(model.q_net.parameters())
    nn.utils.vector_to_parameters(vector / 2, model.q_net.parameters())


@pytest.mark.parametrize(
    "change",
    [
        *(train_the_last_layer, transpose_memory, drop_a_bias, share_a_layer),
        *(restart_adam_for_one_layer, unfreeze_late, halve_as_a_vector),
    ],
)
def test_updates_after_a_change_are_sb3s(change):
    start = quiet(DQN).learn(60)
    models = quiet(DQN), quiet(PERDoubleDQN, double_q=False, replay_buffer_class=ReplayBuffer)
    for model in models:
        model.policy.load_state_dict(start.policy.state_dict())
        model.replay_buffer = copy.deepcopy(start.replay_buffer)
        np.random.seed(0)
        model.train(5, 8)
        change(model)
        model.train(9, 8)
    theirs, ours = (each.policy.state_dict() for each in models)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model.q_net.q_net[1], "eps", 0.5),
        lambda model: setattr(model.q_net_target, "support", model.q_net.support / 2),
        lambda model: setattr(model.q_net, "support", model.q_net.support * 2),
        lambda model: model.policy.optimizer.param_groups[0].update(betas=(0.1, 0.2)),
    ],
)
def test_both_back_ends_see_a_change_to_rainbows_insides(change):
    settings = {"policy_kwargs": {"net_arch": [9], "layer_norm": True}, "n_atoms": 5}
    models = [quiet(Rainbow, backend=each, **settings).learn(40) for each in ("dense", "torch")]
    for model in models:
        change(model)
        model.learn(20, reset_num_timesteps=False)
    np.testing.assert_allclose(*map(numbers_of, models), atol=2e-5)


def test_adamws_own_wrapped_step_is_no_users_code(monkeypatch):
    wrapped = torch.optim.Optimizer.profile_hook_step(torch.optim.AdamW.step)
    monkeypatch.setattr(torch.optim.AdamW, "step", wrapped)  # as when it is the first one made
    assert small(backend="dense", policy_kwargs={"optimizer_class": torch.optim.AdamW}).learn(40)


def test_the_optimizer_state_of_another_network_is_refused():
    model = small(policy_kwargs={"net_arch": [512, 512]})
    model.policy.optimizer.load_state_dict(small().learn(60).policy.optimizer.state_dict())
    with pytest.raises(ValueError, match="make a new optimizer"):
        model.learn(60)


def test_a_swapped_layer_is_not_loaded_as_the_old_one(tmp_path):
    model = small()
    for each in networks(model):
        each[1] = nn.Tanh()
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="had a Tanh where its settings give a ReLU"):
        PERDoubleDQN.load(tmp_path / "model")


def test_another_models_buffer_leaves_each_model_its_settings():
    first, second = small(gamma=0.5, n_steps=3).learn(60), small(gamma=0.9)
    second.replay_buffer = first.replay_buffer
    for model, settings in ((second, (0.9, 1)), (first, (0.5, 3))):
        buffer = model.learn(40).replay_buffer
        assert (model.gamma, model.n_steps) == (buffer.gamma, buffer.n_steps) == settings


def test_saved_settings_are_not_transformed_twice_by_a_subclass(tmp_path):
    class Skipping(PERDoubleDQN):
        def __init__(self, policy, env, gamma=0.9, **settings):
            super().__init__(policy, env, gamma=gamma**2, **settings)

    small(algorithm=Skipping).save(tmp_path / "model")
    assert Skipping.load(tmp_path / "model").gamma == 0.9**2


def test_a_store_transition_that_calls_no_super_still_trains():
    class Own(PERDoubleDQN):
        _store_transition = DQN._store_transition

    np.testing.assert_array_equal(
        *(numbers_of(small(algorithm=each).learn(100)) for each in (Own, PERDoubleDQN))
    )


def test_an_epsilon_kept_by_on_step_is_sb3s():
    def final_epsilon(base):
        class Own(base):
            def _on_step(self):
                self.exploration_rate = (self.exploration_rate or 1) * 0.99

        return quiet(Own).learn(40).learn(40, reset_num_timesteps=False).exploration_rate

    assert final_epsilon(PERDoubleDQN) == pytest.approx(final_epsilon(DQN))


def test_weights_changed_between_calls_choose_the_very_next_action():
    greedy = {"exploration_initial_eps": 0, "exploration_final_eps": 0, "learning_starts": 0}
    model = small(learning_rate=0.0, **greedy)
    for step in range(6):
        model.q_net.q_net[-1].bias.data[:] = 99 * torch.eye(2)[step % 2]
        model.learn(1, reset_num_timesteps=False)
    assert model.replay_buffer.actions[:6].ravel().tolist() == [0, 1] * 3


@pytest.mark.parametrize("algorithm", [PERDoubleDQN, Rainbow])
def test_a_policys_own_predict_chooses_the_actions_in_training(algorithm):
    greedy = {"exploration_initial_eps": 0, "exploration_final_eps": 0, "learning_starts": 0}
    model = small(algorithm=algorithm, **greedy)
    model.policy._predict = lambda *_, **__: torch.tensor([model.num_timesteps % 2])
    assert model.learn(8).replay_buffer.actions[:8].ravel().tolist() == [0, 1] * 4


def test_a_last_observation_edited_in_place_is_what_is_stored():
    model = small()
    model.learn(5, lambda *_: model._last_obs.fill(7) or True)
    assert (model.replay_buffer.observations[:5] == 7).all()


def test_a_compiled_policy_is_saved_as_the_plain_one(tmp_path):
    model = small().learn(60)
    before, model.policy = numbers_of(model), torch.compile(model.policy, backend="eager")
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(numbers_of(PERDoubleDQN.load(tmp_path / "model")), before)


def test_a_frozen_layer_is_still_frozen_after_loading(tmp_path):
    model = small()
    first = model.q_net.q_net[0].requires_grad_(False).weight.clone()
    model.learn(60).save(tmp_path / "model")
    loaded = PERDoubleDQN.load(tmp_path / "model", "CartPole-v1").learn(100)
    assert torch.equal(loaded.q_net.q_net[0].weight, first)
    assert not torch.equal(loaded.q_net.q_net[2].weight, model.q_net.q_net[2].weight)
