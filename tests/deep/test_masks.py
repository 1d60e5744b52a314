"""No forbidden action is played, explored, predicted or bootstrapped from."""

import dataclasses
import io
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from deep_models import Noise, assert_same, small
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize

import rlsuite_agents
from gym_rlsuite import exact
from gym_rlsuite.rollout import greedy
from rlsuite_agents import PERDoubleDQN, PrioritizedReplayBuffer, Rainbow
from rlsuite_agents.deep.buffer_file import load_buffer, save_buffer

AGENTS = pytest.mark.parametrize("algorithm", [PERDoubleDQN, Rainbow])
BOTH = pytest.mark.parametrize("backend", ["dense", "torch"])
LINE = spaces.Box(-9, 9, (1,))


class Strict(Noise):
    """Its masks are random, and playing a forbidden action fails."""

    def __init__(self, where="info"):
        super().__init__(spaces.Box(-1, 1, (2,)), spaces.Discrete(11, start=2))
        self.where, self.played = where, set()
        if where == "method":
            self.action_masks = lambda: self.mask

    def masked(self):
        self.mask = self.np_random.permutation(11) < 3
        return {"action_mask": self.mask.astype(np.int8)} if self.where == "info" else {}

    def reset(self, **arguments):
        return super().reset(**arguments)[0], self.masked()

    def step(self, action):
        assert self.mask[action - 2]
        self.played.add(int(action))
        return *super().step(action)[:4], self.masked()


class WatchesRollouts(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_end(self):
        pass


@AGENTS
@BOTH
@pytest.mark.parametrize("where", ["info", "method"])
def test_masks_hold_on_each_loop_and_from_one_to_the_other(algorithm, backend, where):
    def run(callback):
        model = small(make_vec_env(lambda: Strict(where), 2), algorithm, backend=backend)
        for each in (callback, None, callback):
            model.learn(24, each, reset_num_timesteps=False)
        assert len(model.env.get_attr("played")[0]) > 6
        assert not model.replay_buffer.sample(72).next_action_masks.all()
        return model

    run(None)
    run(WatchesRollouts())


@pytest.mark.parametrize("callback", [None, WatchesRollouts()])
def test_the_methods_mask_is_stored_also_at_a_time_limit(callback):
    envs = make_vec_env(lambda: gym.wrappers.TimeLimit(Strict("method"), 3), 2)
    sub_envs = list(envs.envs)
    masks = small(envs).learn(24, callback).replay_buffer.sample(24).next_action_masks
    assert masks.sum(dim=1).tolist() == [3] * 24
    assert envs.envs == sub_envs


def test_evaluation_takes_an_env_that_gives_no_mask_at_a_reset():
    class Late(Strict):
        def reset(self, **arguments):
            observation, self.mask = super().reset(**arguments)[0], np.ones(11, bool)
            return observation, {}

    env = Monitor(gym.wrappers.TimeLimit(Late(), 3))
    with pytest.warns(UserWarning, match=r"in step\(\) but not in reset"):
        model = small(Late()).learn(30)
    assert len(evaluate_policy(model, env, 4, return_episode_rewards=True)[0]) == 4


@AGENTS
def test_a_users_predict_and_rollouts_keep_to_the_masks(algorithm):
    class Own(algorithm):
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            return super().predict(observation, state, episode_start, deterministic)

        def collect_rollouts(self, env, callback, train_freq, replay_buffer, **_):
            return super().collect_rollouts(env, callback, train_freq, replay_buffer)

    assert small(Strict(), Own).learn(60)._n_updates > 0


@AGENTS
def test_all_three_loops_give_the_same_bits_on_taxi(algorithm):
    def run(callback=None, **settings):
        taxi = gym.make("Taxi-v4", max_episode_steps=15)
        return small(taxi, algorithm, n_steps=3, **settings).learn(120, callback)

    fused = run(fused=True)
    assert_same(fused, run(fused=False))
    assert_same(fused, run(WatchesRollouts()))
    sample, taxi = fused.replay_buffer.sample(120), gym.make("Taxi-v4").unwrapped
    states = torch.stack([sample.observations, sample.next_observations]).long().tolist()
    before, after = (np.array(list(map(taxi.action_mask, each))) for each in states)
    assert before[range(120), sample.actions[:, 0]].all()
    np.testing.assert_array_equal(sample.next_action_masks, after)


@pytest.mark.parametrize("callback", [None, WatchesRollouts()])
def test_a_masked_run_resumes_to_the_bit(callback, tmp_path):
    settings = {"exploration_decay": 0.8, "per_beta": 1}
    first = small(gym.make("Taxi-v4"), **settings).learn(45, callback)
    first.save(tmp_path / "model")
    first.save_replay_buffer(tmp_path / "buffer")
    second = rlsuite_agents.load(tmp_path / "model", gym.make("Taxi-v4"))
    second.load_replay_buffer(tmp_path / "buffer")
    second.learn(35, reset_num_timesteps=False)
    assert_same(second, small(gym.make("Taxi-v4"), **settings).learn(80))


@BOTH
@pytest.mark.parametrize(
    ("settings", "target"),
    [({}, 7.3), ({"double_q": False}, 7.3), ({"action_masking": False}, 3.7)],
)
def test_a_target_takes_the_best_allowed_action(backend, settings, target):
    settings |= {"gamma": 0.9, "per_alpha": 1, "learning_rate": 0, "backend": backend}
    model = small(Noise(LINE), policy_kwargs={"net_arch": []}, **settings)
    for network, values in ((model.q_net, [1, 5, 2]), (model.q_net_target, [6, 3, 7])):
        network.q_net[0].bias.data[:] = torch.tensor(values)
    if "double_q" in settings:
        model.q_net_target.q_net[0].bias.data[1] = 99
    model.replay_buffer.add([0], [0], [0], [1], [False], [{"action_mask": [1, 0, 1]}])
    model.train(1, 1)
    assert model.replay_buffer.priorities == pytest.approx([target - 1], abs=1e-5)


@BOTH
def test_rainbows_target_takes_the_best_allowed_action(backend):
    settings = {"gamma": 1, "per_alpha": 1, "learning_rate": 0, "backend": backend, "noise_std": 0}
    network = {"n_atoms": 2, "v_min": 0, "v_max": 1, "dueling": False}
    model = small(Noise(LINE), Rainbow, policy_kwargs={"net_arch": []}, **settings, **network)
    for each in (model.q_net, model.q_net_target):
        each.q_net[0].bias.data[:] = torch.tensor([0.8, 0.2, 0.1, 0.9, 0.5, 0.5]).log()
    model.replay_buffer.add([0], [0], [0], [0], [False], [{"action_mask": [1, 0, 1]}])
    model.train(1, 1)
    divergence = 0.5 * np.log(0.5 / 0.8) + 0.5 * np.log(0.5 / 0.2)
    assert model.replay_buffer.priorities == pytest.approx([divergence], abs=1e-5)


@AGENTS
def test_predict_takes_the_best_allowed_action_and_explores_evenly(algorithm):
    model, states = small(Strict(), algorithm), np.float32(np.linspace([-9, 9], [9, -9], 3000))
    masks = np.random.default_rng(0).permuted(np.tile(np.arange(11) < 3, (3000, 1)), axis=1)
    values = model.q_net(torch.from_numpy(states)).detach().numpy()
    greedy, _ = model.predict(states, deterministic=True, action_masks=masks)
    np.testing.assert_array_equal(greedy - 2, np.where(masks, values, -np.inf).argmax(axis=1))
    assert model.predict(states[0], deterministic=True, action_masks=masks[0])[0] == greedy[0]
    for rate in (0, 1):
        model.exploration_rate = rate
        assert masks[range(3000), model.predict(states, action_masks=masks)[0] - 2].all()
    _, counts = np.unique(model.predict(states, action_masks=masks[0])[0], return_counts=True)
    assert counts == pytest.approx([1000] * 3, abs=100)
    with pytest.raises(ValueError, match="shape"):
        model.predict(states, action_masks=masks[:5])


@pytest.mark.parametrize("deterministic", [True, False])
def test_exact_answers_give_the_model_its_masks(deterministic):
    model, taxi = small("Taxi-v4").learn(40), gym.make("Taxi-v4")
    for network in (model.q_net, model.q_net_target):
        network.q_net[-1].bias.data[4] = 99  # a pick-up anywhere else costs 10
    assert -200.001 < exact.policy_return(taxi, model, deterministic=deterministic) < 8
    assert exact.policy_return(taxi, model.policy) == exact.policy_return(taxi, model)


def test_a_buffer_that_keeps_no_masks_is_refused():
    with pytest.raises(ValueError, match="ReplayBuffer have no next_action_masks"):
        small(Strict(), replay_buffer_class=ReplayBuffer).learn(40)
    assert small("Taxi-v4", replay_buffer_class=ReplayBuffer, action_masking=False).learn(40)


def test_a_train_written_for_sb3_is_refused_unless_it_reads_the_masks():
    class Unmasked(PERDoubleDQN):
        train = DQN.train

    class Masked(PERDoubleDQN):
        def train(self, gradient_steps, batch_size):
            self.masks = self.replay_buffer.sample(batch_size).next_action_masks

    with pytest.raises(ValueError, match="never reads its samples' next_action_masks"):
        small(Strict(), Unmasked).learn(40)
    assert small("Taxi-v4", Unmasked, action_masking=False).learn(40)._n_updates == 3
    assert small(Strict(), Masked).learn(40).masks.sum() == 3 * 20


@pytest.mark.parametrize("where", ["info", "method"])
@pytest.mark.parametrize("deterministic", [True, False])
def test_sb3s_evaluation_keeps_to_the_masks_of_its_env(where, deterministic):
    lengths = [7, 3]

    def env():
        made = Strict(where)
        made.length = lengths.pop()
        return made

    envs = VecNormalize(make_vec_env(env, 2))
    callback = EvalCallback(envs, eval_freq=20, deterministic=deterministic, verbose=0)
    model = small(VecNormalize(make_vec_env(lambda: Strict(where)))).learn(40, callback)
    evaluate_policy(model.policy, envs, 2)
    assert envs.get_attr("total") == [49, 49]  # twice three episodes of 7 steps, and one more


def test_predict_refuses_to_guess_masks_until_an_env_without_them_is_learned():
    model, bare = (
        small(Strict()).learn(40),
        Noise(Strict().observation_space, Strict().action_space),
    )
    for call in (lambda: model.predict(np.zeros(2)), lambda: evaluate_policy(model, Monitor(bare))):
        with pytest.raises(ValueError, match="trained under action masks"):
            call()
    model.set_env(bare)
    assert model.learn(1).predict(np.zeros(2))[0] in bare.action_space


@AGENTS
def test_the_masks_of_a_finite_env_are_known_also_after_loading(algorithm):
    small("Taxi-v4", algorithm).learn(5).save(file := io.BytesIO())
    model, states = algorithm.load(file), np.arange(500)
    masks = np.array(list(map(gym.make("Taxi-v4").unwrapped.action_mask, states)))
    expected, _ = model.predict(states, deterministic=True, action_masks=masks)
    np.testing.assert_array_equal(model.predict(states, deterministic=True)[0], expected)
    assert masks[states, model.predict(states)[0]].all()
    assert model.predict(7, deterministic=True)[0] == expected[7]
    with pytest.raises(ValueError, match="trained under action masks"):
        model.predict(500)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fused", [True, False])
def test_masks_can_be_switched_off(fused):
    model = small("Taxi-v4", action_masking=False, fused=fused).learn(60)
    assert model.replay_buffer.rewards.min() == -10
    model.q_net.q_net[-1].bias.data[4] = 99  # a pick-up, which is forbidden at the start
    taxi = make_vec_env("Taxi-v4", seed=0, env_kwargs={"max_episode_steps": 1})
    assert evaluate_policy(model, taxi, 1)[0] == -10


def test_masks_switched_off_in_mid_episode_no_longer_bind():
    model = small("Taxi-v4", learning_starts=99).learn(3)
    model.action_masking = False
    actions = model.learn(60, reset_num_timesteps=False).replay_buffer.actions[3:63]
    assert set(actions.ravel()) == set(range(6))


def test_states_that_look_alike_allow_what_all_of_them_allow():
    moves = [[[(1, 1 - state, 0, False)]] * 3 for state in range(2)]
    mdp = exact.FiniteMDP.from_transitions(moves, action_mask=[[1, 1, 0], [0, 1, 1]])
    model = small(exact.FiniteEnv(dataclasses.replace(mdp, observations=[0, 0])), fused=False)
    model.learn(2).exploration_rate = 1
    assert set(model.predict(np.zeros(50, int))[0]) == {1}


def test_a_buffers_file_keeps_its_masks():
    buffer = PrioritizedReplayBuffer(3, LINE, spaces.Discrete(10), n_steps=2)
    for step in range(5):
        buffer.add(
            [step], [step + 1], [0], [0], [False], [{"action_mask": np.arange(10) > 4 + step}]
        )
    save_buffer(buffer, file := io.BytesIO())
    sample = load_buffer(file).sample(3)
    assert (
        sample.next_action_masks.sum(dim=1).tolist()
        == (6 - sample.next_observations[:, 0]).tolist()
    )


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_buffer_allows_every_action(version):
    buffer = load_buffer(Path(__file__).parents[1] / "files" / f"format-{version}" / "buffer.zip")
    assert buffer.sample(300).next_action_masks.all()


def test_a_model_that_trained_without_masks_is_scored_and_shown_without_them():
    taxi = gym.make("Taxi-v4")
    model = small(taxi, action_masking=False)
    with torch.no_grad():
        model.q_net.q_net[-1].bias[5] = 1e3  # a drop-off, which costs 10 where it is forbidden
    assert exact.policy_return(taxi, model) == pytest.approx(-10 * 200)
    exploring = exact.policy_return(taxi, model, deterministic=False)
    chances = np.eye(6)[5] * (1 - model.exploration_rate) + model.exploration_rate / 6
    assert exploring == pytest.approx(exact.policy_return(taxi, lambda _: chances))
    assert greedy(model)(*taxi.reset(seed=0)) == 5
