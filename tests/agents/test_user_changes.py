"""Whatever a user changes takes effect, and the same effect on every loop."""

import copy
import functools
import pickle
import random
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
import user_changes as changes
from deep_models import small
from every_agent import AGENTS, LEARNERS, Script, constant_epsilon, make, outcome, small_track
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import VecEnvWrapper

from gym_rlsuite import exact
from gym_rlsuite.jit import kernel_methods
from rlsuite_agents import PacedCallback, QLearning, RegretCallback
from rlsuite_agents.td.learner import UNDECIDED

MODELS = {
    "tabular": lambda **settings: make("QLearning", changes.lake(), **settings),
    "our env": lambda **settings: make("QLearning", Monitor(small_track()), **settings),
    "deep": functools.partial(small, learning_rate=0.02),
}
ANY_TIME = {"tabular": changes.TABULAR, "our env": changes.OUR_ENV, "deep": changes.DEEP}
LATER = {"tabular": changes.TABULAR_LATER, "deep": changes.DEEP_LATER}
CASES = [
    pytest.param(kind, change, step, id=f"{kind}: {name}, {'in a callback' if step else 'before'}")
    for tables, steps in ((ANY_TIME, (0, 71)), (LATER, (71,)))
    for kind, table in tables.items()
    for name, change in table.items()
    for step in steps
]


class Once(PacedCallback):
    """It fuses, so that the change comes in the middle of a compiled run."""

    fuses = True

    def __init__(self, step, action):
        super().__init__()
        self.step, self.action = step, action

    def calls_until_due(self):
        return self.step - self.n_calls if self.n_calls < self.step else np.inf

    def _on_step(self):
        if self.n_calls == self.step:
            self.action(self)
        return True


def trained(kind, change, step, fused):
    with pytest.MonkeyPatch.context() as patch:
        model = MODELS[kind](fused=fused)
        if not step:
            change(model, patch)
        model.learn(200, Once(step, lambda _: change(model, patch)) if step else None)
        weights = [each.detach().numpy().tobytes() for each in model.policy.state_dict().values()]
        return weights, [(each["r"], each["l"]) for each in model.ep_info_buffer]


@functools.cache
def unchanged(kind):
    return trained(kind, lambda *_: None, 0, True)


@pytest.mark.parametrize(("kind", "change", "step"), CASES)
def test_a_change_has_an_effect_and_the_same_on_both_loops(kind, change, step):
    result = trained(kind, change, step, "auto")
    assert result == trained(kind, change, step, False)
    assert result[0] != unchanged(kind)[0]
    if kind == "deep":  # by more than torch's rounding differs from the dense back end's
        new, old = (np.frombuffer(each[0][0], np.float32) for each in (result, unchanged(kind)))
        assert new.shape != old.shape or abs(new - old).max() > 1e-5


@pytest.mark.parametrize("kind", MODELS)
def test_a_callback_that_changes_nothing_changes_nothing(kind):
    assert trained(kind, lambda *_: None, 71, "auto") == unchanged(kind)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(
    ("name", "value", "place", "expected"),
    [("rewards", 7, (36, 0), 7), ("actions", 3, (36, 3), -1), ("new_obs", 5, (36, 0), 49)],
)
def test_a_step_edited_in_a_callback_is_learned_as_edited(name, value, place, expected, fused):
    env = gym.make("CliffWalking-v1")
    model = QLearning("TabularPolicy", env, 1.0, gamma=0.5, fused=fused, **constant_epsilon(0))
    model.q_table[36, 0], model.q_table[5] = 1, 100
    model.learn(1, Once(1, lambda callback: callback.locals[name].fill(value)))
    assert model.q_table[place] == expected


@pytest.mark.parametrize("env_id", ["Taxi-v4", "CliffWalking-terminal-v0"])
def test_a_callback_sees_the_same_step_on_both_loops(env_id):
    class Every7(PacedCallback):
        fuses = True

        def calls_until_due(self):
            return 7 - self.n_calls % 7

        def _on_step(self):
            if self.n_calls % 7 == 0:
                step = [self.locals[name] for name in ("actions", "new_obs", "rewards", "dones")]
                infos = copy.deepcopy(self.locals["infos"])
                for info in infos:
                    info.get("episode", {}).pop("t", None)
                seen.append([self.model._last_obs.copy(), *map(np.copy, step), infos])
            return True

    runs = []
    for fused in (True, False):
        runs.append(seen := [])
        envs = make_vec_env(env_id, 3, env_kwargs={"max_episode_steps": 5})
        make("QLearning", envs, fused=fused).learn(300, Every7())
    assert len(runs[0]) == 14
    np.testing.assert_equal(*runs)


def test_n_steps_changed_in_mid_episode_loses_no_update():
    for first, second in ((2, 9), (9, 1)):
        model = make("SARSA", Script([(1, 1.0, False, False)] * 19 + [(1, 1.0, True, False)]))
        model.n_steps = first
        model.learn(20, Once(11, lambda it, n=second: setattr(it.model, "n_steps", n)))
        assert model.visits.sum() == 20


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("QLearning", changes.setting("initial_q", 5), "initial_q was changed"),
        ("QLearning", changes.setting("gamma", 2), "gamma must be"),
        ("QLearning", changes.setting("_sample_action", print), "_sample_action.* would never run"),
        ("QLearning", changes.on(lambda m: m.policy, "predict", print), "would never run"),
        ("QLearning", lambda model, _: model.policy.float(), "must hold float64"),
        ("QLearning", changes.setting("env", gym.make("FrozenLake-v1")), "does not match"),
        ("DoubleQLearning", changes.setting("n_steps", 3), "no setting 'n_steps'"),
        ("LinearSARSA", changes.setting("features", "bins"), "features was changed"),
        ("LinearSARSA", changes.setting("update", print), "would never run"),
        ("PERDoubleDQN", changes.setting("dueling", True), "dueling was changed"),
        ("PERDoubleDQN", changes.setting("buffer_size", 5), "buffer_size was changed"),
    ],
)
@pytest.mark.parametrize("step", [0, 5])
def test_a_change_that_cannot_be_honoured_is_named(name, change, message, step, monkeypatch):
    model = make(name)
    with pytest.raises(ValueError, match=message):  # noqa: PT012
        if not step:
            change(model, monkeypatch)
        model.learn(20, Once(step, lambda _: change(model, monkeypatch)))


WEIGHT = 1.0


@kernel_methods
class Weighted(NamedTuple):
    action: int = UNDECIDED
    offset: int = 0

    def look_ahead(self, q, mask, explorer):
        return WEIGHT * q[self.offset], self.action

    def follows(self, q, mask, action):
        return True


def test_a_users_kernel_follows_its_globals_and_cannot_leave_its_arrays(monkeypatch):
    def learned(rule, callback=None):
        model = make("QLearning", "CliffWalking-classic-v0", fused=True)
        model.rule = rule
        return model.learn(2000, callback).q_table[36, 0]

    assert learned(Weighted()) < -2
    to_zero = Once(1, lambda _: monkeypatch.setitem(globals(), "WEIGHT", 0.0))
    assert learned(Weighted(), to_zero) == -1
    with pytest.raises(IndexError):
        learned(Weighted(offset=10**9))
    with pytest.raises(ValueError, match="an invalid action"):
        learned(Weighted(action=10**9))


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_independent_and_goes_on_to_the_same_bits(name, clone):
    copies, step = [], 90 if name in LEARNERS else 1
    model = make(name).learn(200, Once(step, lambda it: copies.append(clone(it.model))))
    whole = outcome(model)
    copies[0].learn(200 - step, reset_num_timesteps=False)
    assert outcome(copies[0]) == whole == outcome(model)
    later = clone(model).learn(50, reset_num_timesteps=False)
    assert outcome(model) == whole
    assert outcome(later) == outcome(model.learn(50, reset_num_timesteps=False))


def test_pickling_for_another_process_shares_no_tensor():
    from multiprocessing.reduction import ForkingPickler

    model = make("QLearning")
    pickle.loads(ForkingPickler.dumps(model)).q_table[:] = 1
    assert not model.q_table.any()


def test_a_stop_for_a_good_policy_keeps_that_very_policy():
    env = gym.make("CliffWalking-classic-v0")
    for seed in range(5):
        judge = RegretCallback(env, 50, target_regret=6)
        model = make("SARSA", gym.make(env.spec), learning_rate=0.9, seed=seed).learn(10**5, judge)
        assert exact.evaluate(env, model) == judge.evaluations[-1]
        assert model.visits.sum() == model.num_timesteps - 1
        assert model.learn(0, reset_num_timesteps=False).visits.sum() == model.num_timesteps


class Global(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.random.randint(5), {}

    def step(self, action):
        return np.random.randint(5), random.random() * action.item(), False, False, {}


def test_a_seed_repeats_a_run_on_an_env_that_uses_the_global_generators():
    first, second, other = (
        make("QLearning", Global(), seed=k).learn(50).q_table for k in (1, 1, 2)
    )
    assert np.array_equal(first, second)
    assert not np.array_equal(first, other)


def test_a_model_with_no_seed_leaves_the_envs_seed_alone():
    expected = gym.make("CartPole-v1").reset(seed=3)[0]
    model = make("LinearSARSA", make_vec_env("CartPole-v1", seed=3), seed=None)
    assert np.array_equal(model.env.reset()[0], expected)


def test_monitor_files_of_many_envs_keep_the_order_of_the_episodes(tmp_path):
    def episodes(fused):
        envs = make_vec_env("FrozenLake-v1", 4, monitor_dir=str(folder := tmp_path / str(fused)))
        make("QLearning", envs, fused=fused).learn(8000)
        return load_results(folder)["l"].tolist()

    assert episodes(True) == episodes(False)


def test_a_table_or_mask_changed_between_calls_chooses_the_very_next_action():
    env = Script([(0, 0.0, False, False)], n_actions=2)
    model = make("QLearning", env, learning_rate=0.0, **constant_epsilon(0))
    for step in range(8):
        if step < 4:
            model.q_table[:] = np.eye(2)[step % 2]
        else:
            env.action_masks = lambda step=step: np.arange(2) == step % 2
        model.learn(1, reset_num_timesteps=False)
    assert env.actions == [0, 1] * 4


def test_masks_do_not_outlive_the_env_that_gave_them():
    masked, free = (Script([(0, 1.0, False, False)], n_actions=2) for _ in range(2))
    masked.action_masks = lambda: np.array([True, False])
    model = make("QLearning", masked).learn(20)
    model.set_env(free)
    model.learn(20).q_table[0] = 0, 1
    assert model.predict(0, deterministic=True)[0] == 1


def test_a_rule_assigned_to_an_instance_is_asked_for_again_by_load(tmp_path):
    model = make("QLearning")
    model.rule = Weighted()
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="custom_objects"):
        QLearning.load(tmp_path / "model")
    assert (
        QLearning.load(tmp_path / "model", custom_objects={"rule": model.rule}).rule == model.rule
    )


class CutShort(Script):
    """A time limit ends each episode in state 1, where `action_masks()` forbids action 1."""

    def __init__(self):
        super().__init__([(1, 0.0, False, True)], n_states=2, n_actions=2)

    def reset(self, **options):
        self.actions = []
        return super().reset(**options)

    def action_masks(self):
        return np.array([True, not self.actions])


class Refilling(Script):
    """As `CutShort`, through one array in `info`."""

    def __init__(self):
        super().__init__([(1, 0.0, False, True)], n_states=2, n_actions=2)
        self.mask = np.ones(2, bool)

    def reset(self, **options):
        self.mask[1] = True
        return super().reset(**options)[0], {"action_mask": self.mask}

    def step(self, action):
        self.mask[1] = False
        return *super().step(action)[:4], {"action_mask": self.mask}


@pytest.mark.parametrize("kind", [CutShort, Refilling])
@pytest.mark.parametrize("n_envs", [None, 2])
def test_a_time_limit_bootstraps_under_the_mask_of_the_last_state(kind, n_envs):
    env = make_vec_env(kind, n_envs) if n_envs else kind()
    model = make("QLearning", env, learning_rate=1.0, gamma=0.5, epsilon=1.0)
    envs, model.q_table[1] = list(model.env.envs), (2, 100)
    assert model.learn(20).q_table[0].tolist() == [1, 1]
    assert model.predict(1, deterministic=True)[0] == 0
    assert model.env.envs == envs


def test_a_vec_env_that_hides_its_envs_warns_of_the_masks_that_it_loses():
    inner = make_vec_env(CutShort)
    inner.envs[0].unwrapped.action_masks = lambda: np.array([True, False])

    class Remote(VecEnvWrapper):
        unwrapped = property(lambda self: self)
        reset_infos = property(lambda self: inner.reset_infos, lambda self, infos: None)
        reset, step_wait, __getattr__ = inner.reset, inner.step_wait, object.__getattribute__

    with pytest.warns(UserWarning, match="may use forbidden actions"):
        make("QLearning", Remote(inner)).learn(3)
