"""The course's words: `epsilon`, `learn(episodes=)` and `history`."""

import io

import numpy as np
import pytest
from every_agent import Script, class_of, make, outcome, small_track
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from gym_rlsuite import exact
from rlsuite_agents import PERDoubleDQN, QLearning
from rlsuite_agents.loops.episode_history import MOST_ROWS, EpisodeHistory
from rlsuite_agents.loops.rollout import EPISODE

TWO_STEPS = [(1, 0.0, False, False), (2, 1.0, True, False)]


def rates(model, **arguments):
    seen = []
    model.learn(callback=lambda *_: seen.append(model.exploration_rate) or True, **arguments)
    return seen


@pytest.mark.parametrize("name", ["QLearning", "LinearSARSA", "PERDoubleDQN"])
@pytest.mark.parametrize("settings", [{"epsilon": 0.02}, {"exploration_initial_eps": 0.02}])
def test_one_value_of_epsilon_is_kept(name, settings):
    assert set(rates(make(name, **settings), total_timesteps=20)) == {0.02}


@pytest.mark.parametrize("level", [0, 0.5, 1])
@pytest.mark.parametrize("name", ["QLearning", "PERDoubleDQN"])
def test_a_constant_epsilon_is_constant_at_any_level(name, level):
    ends = {"exploration_initial_eps": level, "exploration_final_eps": level}
    model = make(name, exploration_fraction=1, **ends)
    assert set(rates(model, total_timesteps=20)) == {level}


def test_epsilon_may_be_told_to_rise_or_to_decay():
    ends = {"exploration_initial_eps": 0, "exploration_final_eps": 0.1}
    assert make("QLearning", **ends).learn(10).exploration_rate == 0.1
    model = make("QLearning", Script(TWO_STEPS), epsilon=0.8, exploration_decay=0.5)
    assert rates(model, episodes=5)[::2] == [0.8, 0.4, 0.2, 0.1, 0.1]
    model = make("QLearning", Script(TWO_STEPS), epsilon=0.8)
    model.exploration_final_eps = 0
    assert rates(model, episodes=2) == [0.8, 0.8, 0.4, 0.4]
    with pytest.raises(ValueError, match="epsilon has no effect on softmax"):
        make("QLearning", epsilon=0.1, exploration="softmax")


def test_the_step_size_follows_episodes():
    model = make("QLearning", Script(TWO_STEPS), learning_rate=lambda left: left / 2)
    assert model.learn(episodes=2).q_table[1, 0] == pytest.approx(1 - 0.5 * 0.75)
    assert model.learn(3, episodes=2).num_timesteps == 3


@pytest.mark.parametrize("name", ["QLearning", "MonteCarlo", "PERDoubleDQN"])
def test_a_run_by_episodes_is_the_same_fused_stepped_and_resumed(name, tmp_path):
    whole = make(name, fused=True).learn(episodes=30)
    assert whole.num_episodes == len(whole.history) == 30
    assert outcome(make(name, fused=False).learn(episodes=30)) == outcome(whole)
    ending = whole.history["step"][12]
    for stop in (ending, ending + 1):
        model = make(name)
        model.learn(callback=lambda *_: model.num_timesteps < stop, episodes=30)  # noqa: B023
        model.save(file := io.BytesIO())
        resumed = class_of(name).load(file, small_track())
        if name == "PERDoubleDQN":
            model.save_replay_buffer(tmp_path / "buffer")
            resumed.load_replay_buffer(tmp_path / "buffer")
        resumed.learn(episodes=30 - resumed.num_episodes, reset_num_timesteps=False)
        assert outcome(resumed) == outcome(whole)


def test_sb3s_own_loop_counts_episodes_alike():
    model, plain = make("PERDoubleDQN"), make("PERDoubleDQN").learn(episodes=12)
    model._on_step = lambda: PERDoubleDQN._on_step(model)
    assert model.learn(episodes=12).history.equals(plain.history)
    assert outcome(model)[0] == outcome(plain)[0]


def test_several_envs_stop_at_the_step_that_reaches_the_count():
    steps = make("QLearning", make_vec_env(small_track, 3)).learn(episodes=20).history["step"]
    assert steps[20] == steps.max()


def test_a_length_that_cannot_be_reached_is_refused():
    with pytest.raises(ValueError, match="Say how long"):
        make("QLearning").learn()
    loop = exact.FiniteEnv(exact.FiniteMDP.from_transitions([[[(1, 0, 1, False)]]]))
    with pytest.raises(ValueError, match="never end"):
        make("QLearning", loop).learn(episodes=1)


def test_history_is_what_a_monitor_saw_in_this_run():
    env = Monitor(small_track())
    model = make("QLearning", env, fused=True).learn(episodes=200)
    history = model.history
    assert history["return"].tolist() == env.get_episode_rewards()
    assert history["step"].tolist() == np.cumsum(env.get_episode_lengths()).tolist()
    assert history["length"].tolist() == env.get_episode_lengths()
    assert history["success"][history["length"] < 12].eq(1).all()
    assert 0 < history["success"].mean() < 1
    assert model.learn(episodes=2, reset_num_timesteps=False).history.index[-1] == 202
    assert model.learn(episodes=2).history.index.tolist() == [1, 2]


@pytest.mark.parametrize("fused", [True, False])
def test_history_says_when_no_monitor_tells_the_returns(fused):
    model = make("QLearning", DummyVecEnv([small_track]), fused=fused).learn(episodes=3)
    with pytest.warns(UserWarning, match="need a Monitor"):
        assert model.history["return"].isna().tolist() == [True] * 3


def test_a_long_history_holds_means_of_neighbours():
    rng, history = np.random.default_rng(0), EpisodeHistory()
    episodes = np.ones(2 * MOST_ROWS + 6, EPISODE)
    episodes["return"] = rng.integers(100, size=len(episodes))
    for part in np.split(episodes, np.sort(rng.integers(len(episodes), size=9))):
        history.extend(part)
    expected = [each.mean() for each in np.split(episodes["return"], range(4, len(episodes), 4))]
    frame = history.frame()
    assert frame["return"].tolist() == expected
    assert (frame.index[0], frame.index[-1]) == (2.5, len(episodes) - 0.5)


def test_a_users_own_history_is_kept_and_saved():
    model = make("QLearning")
    model.history = [1, 2]
    model.learn(50).save(file := io.BytesIO())
    assert QLearning.load(file).history == [1, 2]


@pytest.mark.parametrize("length", [{"total_timesteps": 4000}, {"episodes": 400}])
def test_ten_tables_are_printed_of_the_logs_that_files_get(length, capsys, tmp_path):
    model = make("QLearning")
    model.set_logger(configure(str(tmp_path), ["stdout", "csv"]))
    model.learn(**length, progress_bar=True)
    printed = capsys.readouterr()
    assert printed.out.count("total_timesteps") == 10
    assert len((tmp_path / "progress.csv").read_text().splitlines()) == 201
    assert "{0}/{0}".format(*length.values()) in printed.err
