"""What every agent promises."""

import io
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from every_agent import AGENTS, LEARNERS, class_of, make, outcome, small_track
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import rlsuite_agents
from gym_rlsuite import exact

STEPS = 300
OBSERVATIONS = small_track().unwrapped.mdp.observations


def test_every_exported_agent_is_under_contract():
    exported = {
        name
        for name in rlsuite_agents.__all__
        if isinstance(each := getattr(rlsuite_agents, name), type)
        and issubclass(each, BaseAlgorithm)
    }
    assert exported - {"TabularAgent", "PredictionAgent"} == {name.split("-")[0] for name in AGENTS}


@pytest.mark.parametrize("name", AGENTS)
def test_predict_takes_one_observation_or_many(name):
    model = make(name).learn(STEPS)
    many, state = model.predict(OBSERVATIONS, deterministic=True)
    singles = [model.predict(each, deterministic=True)[0] for each in OBSERVATIONS]
    assert state is None
    assert many.tolist() == singles
    assert all(isinstance(each, np.integer) for each in singles)
    assert all(model.action_space.contains(each) for each in model.predict(OBSERVATIONS)[0])


@pytest.mark.parametrize("name", AGENTS)
def test_a_saved_model_predicts_the_same_without_an_env(name, tmp_path):
    model = make(name).learn(STEPS)
    model.save(tmp_path / "model")
    for loaded in (
        class_of(name).load(tmp_path / "model"),
        rlsuite_agents.load(tmp_path / "model"),
    ):
        assert type(loaded) is type(model)
        assert loaded.num_timesteps == model.num_timesteps
        assert exact.policy_return(small_track(), loaded) == exact.policy_return(
            small_track(), model
        )
        assert outcome(loaded) == outcome(model)


@pytest.mark.parametrize("name", AGENTS)
def test_parameters_move_between_models(name):
    trained, fresh = make(name).learn(STEPS), make(name, seed=1)
    file = io.BytesIO()
    trained.save(file)
    for source in (trained.get_parameters(), file):
        fresh = make(name, seed=1)
        assert outcome(fresh)[0] != outcome(trained)[0]
        fresh.set_parameters(source)
        assert outcome(fresh)[0] == outcome(trained)[0]


@pytest.mark.parametrize("name", AGENTS)
def test_a_misspelt_or_impossible_setting_is_named(name):
    if class_of(name).is_average_reward:
        with pytest.raises(ValueError, match="no setting 'gamma'"):
            make(name, gamma=0.9)
    else:
        with pytest.raises(ValueError, match=r"'gama'.*Did you mean 'gamma'"):
            make(name, gama=0.9)
        with pytest.raises(ValueError, match=r"gamma must be a number in \[0, 1\], not 1.5"):
            make(name, gamma=1.5)
        with pytest.raises(ValueError, match="Did you mean 'gamma'"):
            make(name, discount=0.9)
    with pytest.raises(ValueError, match="the policy comes first"):
        class_of(name)(small_track())
    with pytest.raises(ValueError, match="NoPolicy"):
        class_of(name)("NoPolicy", small_track())


@pytest.mark.parametrize("name", AGENTS)
def test_every_setting_refuses_nonsense(name):
    free = {
        "tensorboard_log",
        "policy_kwargs",
        "device",
        "replay_buffer_class",
        "replay_buffer_kwargs",
    }
    for setting in make(name).settings.keys() - free:
        with pytest.raises(ValueError, match=setting):
            make(name, **{setting: "nonsense"})


@pytest.mark.parametrize("name", AGENTS)
def test_global_generators_are_neither_read_nor_reseeded(name):
    def states():
        return random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()

    before = states(), np.random.get_state()[2]
    make(name, seed=None).learn(STEPS).predict(OBSERVATIONS)
    assert (states(), np.random.get_state()[2]) == before


@pytest.mark.parametrize("name", LEARNERS)
def test_a_drawn_seed_is_recorded_and_repeats_the_run(name):
    first = make(name, seed=None).learn(STEPS)
    assert outcome(make(name, seed=first.seed).learn(STEPS)) == outcome(first)
    assert outcome(make(name, seed=first.seed + 1).learn(STEPS))[0] != outcome(first)[0]


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("n_envs", [1, 3])
def test_fused_and_stepped_give_the_same_bits(name, n_envs):
    def run(fused):
        env = small_track() if n_envs == 1 else make_vec_env(small_track, n_envs)
        return outcome(make(name, env, fused=fused).learn(1500))

    assert run(True) == run(False)


@pytest.mark.parametrize("name", LEARNERS)
def test_models_in_threads_give_what_they_give_alone(name):
    def run(seed):
        return outcome(make(name, seed=seed).learn(STEPS))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [1, 2])) == [run(1), run(2)]


@pytest.mark.parametrize("name", LEARNERS)
def test_predicting_rendering_and_other_models_do_not_change_training(name):
    def run(meddle):
        env = small_track(render_mode="rgb_array")
        model, other = make(name, env), make(name, seed=5)
        for _ in range(3):
            model.learn(100, reset_num_timesteps=False)
            if meddle:
                other.learn(50)
                env.render()
                evaluate_policy(model, small_track(), 2, deterministic=False, warn=False)
        return outcome(model)[0]

    assert run(meddle=True) == run(meddle=False)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_nan_reward_stops_training_and_leaves_good_weights(name):
    rewards = iter([-1.0] * 99 + [np.nan])
    model = make(name, gym.wrappers.TransformReward(small_track(), lambda _: next(rewards)))
    with pytest.raises(rlsuite_agents.NotFiniteError, match=r"step 100: a reward"):
        model.learn(STEPS)
    assert all(each.isfinite().all() for each in model.policy.state_dict().values())


_FINISH = """
import sys
from every_agent import AGENTS, class_of, small_track
for name in AGENTS:
    model = class_of(name).load(f"{sys.argv[1]}/{name}", small_track())
    if hasattr(model, "replay_buffer"):
        model.load_replay_buffer(f"{sys.argv[1]}/{name}-buffer")
    model.learn(400 - model.num_timesteps, reset_num_timesteps=False)
    model.save(f"{sys.argv[1]}/{name}")
"""


def test_a_run_split_at_a_random_step_and_finished_in_a_new_process_equals_the_unbroken_one(
    tmp_path,
):
    rng = np.random.default_rng(0)
    for name in AGENTS:
        split = int(rng.integers(60, 399)) if name in LEARNERS else 1
        model = make(name).learn(400, lambda variables, _: variables["self"].num_timesteps < split)  # noqa: B023
        assert model.num_timesteps == split
        model.save(tmp_path / name)
        if hasattr(model, "replay_buffer"):
            model.save_replay_buffer(tmp_path / f"{name}-buffer")
    subprocess.run(
        [sys.executable, "-c", _FINISH, tmp_path], cwd=Path(__file__).parents[1], check=True
    )
    for name in AGENTS:
        assert outcome(class_of(name).load(tmp_path / name)) == outcome(make(name).learn(400)), name


def test_a_seed_also_decides_the_episodes_of_an_env_that_is_set_later():
    def run():
        model, env = make("QLearning"), small_track()
        env.reset()  # which seeds it from the system
        model.set_env(env)
        return outcome(model.learn(STEPS))

    assert run() == run()
