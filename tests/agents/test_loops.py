"""The fused loop against the stepped one, and when each is chosen."""

import copy
import os
import signal
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from every_agent import Script, make, outcome, small_track
from stable_baselines3.common import callbacks as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from gym_rlsuite.wrappers import ShrinkingTimeLimit
from rlsuite_agents import PacedCallback
from rlsuite_agents.loops import sub_envs


class Logs(KVWriter):
    def __init__(self, model):
        self.rows = []
        model.set_logger(Logger(None, [self]))

    def write(self, key_values, key_excluded, step=0):
        timeless = {
            k: v for k, v in key_values.items() if k not in ("time/fps", "time/time_elapsed")
        }
        self.rows.append((step, timeless))


class EpisodeList(PacedCallback):
    fuses = True

    def __init__(self):
        super().__init__()
        self.episodes = []

    def _on_step(self):
        self.episodes += [repr(each) for each in self.ended_episodes().tolist()]
        return True


ENVS = [
    small_track,
    lambda: gym.make("FrozenLake-v1"),
    lambda: gym.make("CliffWalking-v1", is_slippery=True),
    lambda: gym.make("FrozenLake-v1", reward_schedule=(0.1, -0.3, -0.01)),  # none is a float32
    lambda: ShrinkingTimeLimit(gym.make("CliffWalking-classic-v0", slip=0.1), 40, 5, 0.9),
]


def random_run(seed, is_fused, folder):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    new_env, n_envs = pick(*ENVS), int(rng.integers(1, 4))
    env = pick(
        new_env, lambda: make_vec_env(new_env, n_envs), lambda: DummyVecEnv([new_env] * n_envs)
    )()
    model = make(
        pick("QLearning", "SARSA", "ExpectedSARSA"),
        env,
        fused=is_fused,
        seed=seed,
        gamma=pick(0.9, 1.0),
        exploration=pick("epsilon-greedy", "softmax"),
        exploration_decay=pick(None, 0.95),
        learning_rate=pick(None, 0.3, lambda remaining: remaining**2),
        learning_rate_decay=pick(None, 0.99),
        initial_q=pick(0, 2),
        stats_window_size=pick(5, 100),
    )
    patience = sb3.StopTrainingOnNoModelImprovement(int(rng.integers(2, 9)))
    eval_env = Monitor(gym.wrappers.TimeLimit(new_env(), 20))
    eval_env.reset(seed=0)
    every_n = int(rng.integers(50, 500))
    offered = [
        sb3.EvalCallback(eval_env, None, patience, 1, int(rng.integers(50, 400)), verbose=0),
        sb3.CheckpointCallback(int(rng.integers(200, 900)), str(folder)),
        sb3.StopTrainingOnMaxEpisodes(int(rng.integers(5, 150))),
        sb3.EveryNTimesteps(every_n, sb3.CheckpointCallback(2, str(folder), "nested")),
        sb3.LogEveryNTimesteps(int(rng.integers(50, 500))),
    ]
    callbacks = [each for each in offered if rng.random() < 0.5]
    logs, episodes, log_interval = Logs(model), EpisodeList(), pick(None, 1, 7)
    for restart in (True, pick(True, False)):
        steps = int(rng.integers(1, 1500))
        model.learn(steps, [*callbacks, episodes], log_interval, reset_num_timesteps=restart)
    monitors = [each for each in model.env.envs if isinstance(each, Monitor)]
    return {
        "model": outcome(model),
        "logs": logs.rows,
        "episodes": episodes.episodes if monitors else None,
        "calls": [(each.n_calls, getattr(each, "n_episodes", 0)) for each in offered],
        "files": sorted(path.name for path in folder.glob("*")),
        "monitors": [
            (
                each.get_episode_lengths(),
                each.total_steps,
                each.rewards,
                np.round(each.get_episode_rewards(), 9).tolist(),
            )
            for each in monitors
        ],
        "last actions": [getattr(each.unwrapped, "lastaction", None) for each in model.env.envs],
    }


@pytest.mark.parametrize("seed", range(40))
def test_the_loops_agree_under_random_settings_and_callbacks(seed, tmp_path):
    assert random_run(seed, True, tmp_path / "fused") == random_run(
        seed, False, tmp_path / "stepped"
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["DoubleQLearning", "MonteCarlo", "LinearQLearning"])
def test_the_loops_agree_under_softmax_for_the_other_rules(name):
    first, second = (
        make(name, exploration="softmax", fused=each).learn(1000) for each in (True, False)
    )
    assert outcome(first) == outcome(second)


def test_a_users_monitor_file_gets_every_episode(tmp_path):
    for name, is_fused in (("fused", True), ("stepped", False)):
        (tmp_path / name).mkdir()
        make("QLearning", Monitor(small_track(), str(tmp_path / name)), fused=is_fused).learn(3000)
    first, second = (
        load_results(tmp_path / name).sort_values("index") for name in ("fused", "stepped")
    )
    assert len(first) > 200
    assert first[["r", "l"]].to_numpy().tolist() == second[["r", "l"]].to_numpy().tolist()


class CountingEval(sb3.EvalCallback):
    pass


class Unmarked(EpisodeList):
    pass


def with_own_step():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.step = env.unwrapped.step
    return env


@pytest.mark.parametrize(
    ("env", "callback", "reason"),
    [
        (lambda: gym.wrappers.ClipReward(small_track(), -0.5, 0), None, "ClipReward"),
        (lambda: Script([(1, 0.0, True, False)]), None, "Script has no compiled model"),
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), None, "fickle_passenger"),
        (lambda: VecMonitor(DummyVecEnv([small_track])), None, "VecMonitor"),
        (lambda: DummyVecEnv([small_track, lambda: small_track(crash="mild")]), None, "differ"),
        (lambda: gym.wrappers.TimeLimit(Monitor(small_track()), 3), None, "Monitor"),
        (with_own_step, None, r"step\(\) has been replaced"),
        (small_track, lambda *_: True, "function"),
        (small_track, CountingEval(small_track()), "CountingEval"),
        (small_track, sb3.EveryNTimesteps(5, Unmarked()), "Unmarked"),
    ],
)
def test_anything_unknown_takes_the_stepped_loop_and_says_why(env, callback, reason, capsys):
    with pytest.raises(ValueError, match=f"fused=True, but .*{reason}"):
        make("QLearning", env(), fused=True).learn(1, callback)
    assert make("QLearning", env(), verbose=1).learn(2, callback).num_timesteps == 2
    assert "stepped loop, because" in capsys.readouterr().out


def test_a_change_to_the_env_between_calls_is_seen():
    def run(is_fused):
        env = gym.make("FrozenLake-v1")
        model = make("QLearning", env, fused=is_fused).learn(300)
        env.unwrapped.P[0][0] = [(1.0, 4, 5.0, False)]
        return outcome(model.learn(300, reset_num_timesteps=False))

    assert run(True) == run(False)


@pytest.mark.parametrize("is_fused", [True, False])
@pytest.mark.parametrize("during", [True, False])
def test_evaluating_on_the_training_env_teaches_no_false_transition(is_fused, during):
    env = gym.make("CliffWalking-v1", max_episode_steps=30)
    model = make("QLearning", env, fused=is_fused, gamma=0, learning_rate=1.0)
    if during:
        model.learn(
            2000, sb3.EvalCallback(env, n_eval_episodes=1, eval_freq=7, verbose=0, warn=False)
        )
    else:
        for _ in range(200):
            model.learn(7, reset_num_timesteps=False)
            env.reset()
    rewards = np.array([[env.unwrapped.P[s][a][0][2] for a in range(4)] for s in range(48)])
    assert np.array_equal(model.q_table[model.visits > 0], rewards[model.visits > 0])


def test_a_copied_model_trains_by_itself():
    model = make("QLearning").learn(100)
    before, clone = outcome(model), copy.deepcopy(model)
    assert outcome(clone.learn(500))[0] != before[0]
    assert outcome(model) == before


def test_learn_logs_about_200_times_or_by_episode():
    logs = Logs(model := make("QLearning"))
    model.learn(100_000)
    assert [step for step, _ in logs.rows] == list(range(500, 100_001, 500))
    expected = {"ep_rew_mean", "ep_len_mean", "success_rate", "exploration_rate"}
    assert {f"rollout/{key}" for key in expected} <= logs.rows[-1][1].keys()
    logs.rows.clear()
    model.learn(1000, log_interval=10)
    assert [row["time/episodes"] for _, row in logs.rows][:3] == [10, 20, 30]


def test_callbacks_see_each_step_and_each_rollout():
    class Watcher(sb3.BaseCallback):
        events = ""

        def _on_rollout_start(self):
            self.events += "("

        def _on_step(self):
            step = self.locals
            self.events += f"{step['actions']}{step['new_obs']}{step['rewards']}{step['dones']}"
            return "terminal_observation" not in step["infos"][0]

        def _on_rollout_end(self):
            self.events += ")"

    env = Script([(1, 2.0, False, False), (2, 3.0, True, False)])
    model = make("QLearning", env, gamma=0).learn(10, watcher := Watcher())
    assert watcher.events == "([0][1][2.][False])([0][0][3.][ True])"
    assert model.q_table[1, 0] == 3  # the step on which it stopped was learned from


def test_memory_stays_flat_in_the_number_of_steps():
    def kept(steps):
        model = make("QLearning", "FrozenLake-v1").learn(10)
        tracemalloc.start()
        model.learn(steps)
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size

    # The history grows to 20,000 rows, and is thinned from then on.
    assert kept(30_000_000) < kept(1_000_000) + 20_000


def test_ctrl_c_inside_a_chunk_leaves_a_run_that_resumes_exactly(monkeypatch):
    record = sub_envs.record

    def interrupting(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        record(*arguments)

    model = make("SARSA")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(sub_envs, "record", interrupting)
        model.learn(5000)
    assert 0 < model.num_timesteps < 5000
    model.learn(5000 - model.num_timesteps, reset_num_timesteps=False)
    assert outcome(model) == outcome(make("SARSA").learn(5000))


def test_ctrl_c_between_env_and_learner_starts_a_new_episode():
    class Interrupted(Script):
        def step(self, action):
            result = super().step(action)
            if len(self.actions) == 2:
                raise KeyboardInterrupt
            return result

    env = Interrupted([(1, 1.0, False, False), (2, 2.0, False, False), (3, 3.0, False, False)])
    model = make("QLearning", env, gamma=0, learning_rate=1.0)
    with pytest.raises(KeyboardInterrupt):
        model.learn(10)
    assert model.learn(1, reset_num_timesteps=False).q_table[:2, 0].tolist() == [3, 0]
