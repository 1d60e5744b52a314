"""SB3's own tools, used as its documentation uses them."""

import threading

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from every_agent import make, outcome, small_track
from stable_baselines3 import DQN
from stable_baselines3.common import callbacks as sb3
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gym_rlsuite import exact
from rlsuite_agents import LinearQLearning, QLearning
from rlsuite_agents.sb3_policy import SB3Policy

FAMILIES = ["QLearning", "LinearQLearning", "PERDoubleDQN"]
CLIFF = "CliffWalking-terminal-v0"


def test_evaluation_keeps_the_best_model_and_stops_at_the_threshold(tmp_path):
    stop = sb3.StopTrainingOnRewardThreshold(38)
    paths = {"best_model_save_path": tmp_path, "log_path": tmp_path}
    evaluation = sb3.EvalCallback(
        Monitor(gym.make(CLIFF, max_episode_steps=50)), stop, None, 1, 500, **paths
    )
    model = make("QLearning", CLIFF, fused=True).learn(1_000_000, evaluation)
    steps = np.load(tmp_path / "evaluations.npz")["timesteps"]
    assert steps.tolist() == list(range(500, model.num_timesteps + 1, 500))
    assert model.num_timesteps < 100_000
    assert exact.policy_return(
        gym.make(CLIFF), QLearning.load(tmp_path / "best_model")
    ) == pytest.approx(38)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_checkpoint_resumes_into_the_unbroken_run(name, tmp_path):
    checkpoints = sb3.CheckpointCallback(250, tmp_path, save_replay_buffer=True)
    model = make(name, fused=True).learn(600, checkpoints)
    resumed = type(model).load(tmp_path / "rl_model_250_steps", small_track())
    if hasattr(resumed, "replay_buffer"):
        resumed.load_replay_buffer(tmp_path / "rl_model_replay_buffer_250_steps.pkl")
    assert outcome(resumed.learn(350, reset_num_timesteps=False)) == outcome(model)


def test_the_progress_bar_counts_every_step():
    bar = sb3.ProgressBarCallback()
    make("QLearning", make_vec_env(small_track, 2), fused=True).learn(100_000, bar)
    assert bar.pbar.n == 100_000
    assert make("QLearning", fused=True).learn(1000, progress_bar=True).num_timesteps == 1000


@pytest.mark.parametrize("name", FAMILIES)
def test_csv_and_tensorboard_logs(name, tmp_path):
    model = make(name, fused=True)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    table = pd.read_csv(model.learn(1000).logger.dir + "/progress.csv")
    assert table["time/total_timesteps"].tolist() == list(range(5, 1001, 5))

    make(name, fused=True, tensorboard_log=str(tmp_path)).learn(1000)
    events = EventAccumulator(str(tmp_path / f"{name}_1")).Reload()
    logged = [each.value for each in events.Scalars("rollout/ep_rew_mean")]
    assert logged == pytest.approx(table["rollout/ep_rew_mean"].dropna().tolist())


def test_learning_again_ends_the_last_log_writers_thread(tmp_path):
    before = set(threading.enumerate())
    model = make("QLearning", tensorboard_log=str(tmp_path)).learn(100)
    writers = set(threading.enumerate()) - before
    assert writers
    model.learn(100)
    assert not any(each.is_alive() for each in writers)


def test_evaluate_policy_agrees_with_the_exact_return():
    model, env = make("QLearning").learn(50_000), make_vec_env(small_track, 8, seed=0)
    mean, deviation = evaluate_policy(model, env, 800)
    assert abs(mean - exact.policy_return(small_track(), model)) < 4 * deviation / 800**0.5


@pytest.mark.parametrize("normalized", [False, True])
def test_a_loaded_dqn_tells_whether_its_dict_observations_were_normalized(normalized, tmp_path):
    def in_a_dict():
        maze = gym.make("Maze-v0")
        space = gym.spaces.Dict(place=maze.observation_space)
        return gym.wrappers.TransformObservation(maze, lambda place: {"place": place}, space)

    env = VecNormalize(make_vec_env(in_a_dict), norm_obs=normalized)
    DQN("MultiInputPolicy", env, buffer_size=100, seed=0).learn(40).save(tmp_path / "model")
    mdp = exact.model_of(in_a_dict()).mdp
    assert SB3Policy(DQN.load(tmp_path / "model")).saw_normalized(mdp) == normalized


def test_subprocesses_and_vec_monitor_give_the_fused_loops_bits():
    def env(**options):
        return make_vec_env("gym_rlsuite:Racetrack-L-harsh-v0", 2, **options)

    processes = env(vec_env_cls=vec_env.SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    monitored = vec_env.VecMonitor(
        vec_env.DummyVecEnv([lambda: gym.make("Racetrack-L-harsh-v0")] * 2)
    )
    for name in FAMILIES:
        expected = make(name, env(), fused=True).learn(2200)
        for other in (processes, monitored):
            model = make(name, other).learn(2200)
            assert outcome(model)[0] == outcome(expected)[0]
            assert [each["l"] for each in model.ep_info_buffer] == [
                each["l"] for each in expected.ep_info_buffer
            ]
    processes.close()


@pytest.mark.parametrize("name", ["LinearQLearning", "PERDoubleDQN"])
def test_normalized_and_stacked_observations_survive_a_checkpoint(name, tmp_path):
    def stacked():
        return vec_env.VecFrameStack(make_vec_env("CartPole-v1", 2), 2)

    checkpoints = sb3.CheckpointCallback(150, tmp_path, save_vecnormalize=True)
    model = make(name, vec_env.VecNormalize(stacked())).learn(300, checkpoints)
    env = vec_env.VecNormalize.load(tmp_path / "rl_model_vecnormalize_300_steps.pkl", stacked())
    loaded = type(model).load(tmp_path / "rl_model_300_steps", env)
    observations = np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32)
    assert np.array_equal(
        *(each.predict(observations, deterministic=True)[0] for each in (model, loaded))
    )
    assert loaded.learn(100, reset_num_timesteps=False).num_timesteps == 400


def test_recording_a_video_does_not_change_training(tmp_path):
    env = make_vec_env(lambda: small_track(render_mode="rgb_array"))
    recorder = vec_env.VecVideoRecorder(env, str(tmp_path), lambda step: step == 0, 5)
    model = make("QLearning", recorder).learn(50)
    recorder.close()
    [video] = tmp_path.glob("*.mp4")
    assert video.stat().st_size > 1000
    assert outcome(model)[0] == outcome(make("QLearning").learn(50))[0]


def test_set_env_moves_training_to_the_new_env():
    model = make("QLearning", "FrozenLake-v1").learn(100)
    dry = gym.make("FrozenLake-v1", is_slippery=False)
    model.set_env(dry)
    assert exact.policy_return(dry, model.learn(100_000)) == 1
    with pytest.raises(ValueError, match="spaces do not match"):
        model.set_env(small_track())


def test_a_gymnasium_vector_env_is_refused_with_the_way_out():
    with pytest.raises(ValueError, match="make_vec_env"):
        LinearQLearning("LinearPolicy", gym.make_vec("CartPole-v1", 2))
