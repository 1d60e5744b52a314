"""A user's own env, wrapper, rule and agent in `compare` and the command."""

import functools
import json
import random
import sys
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from command_line import rlsuite, train
from pandas.testing import assert_frame_equal
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C

import gym_rlsuite
from gym_rlsuite import exact
from rlsuite_agents import SARSA
from rlsuite_train import Contender, compare
from rlsuite_train.experiment import Experiment
from rlsuite_train.own_code import copy_of
from rlsuite_train.runs.folder import open_run
from rlsuite_train.sampling import Budget
from rlsuite_train.sweeps.method import method_section

MINE = """
import gymnasium as gym
import numpy as np
from rlsuite_agents import TabularAgent

COST = 1.0

class Corridor(gym.Env):
    action_space = gym.spaces.Discrete(2)

    def __init__(self, length=4):
        self.length, self.observation_space = length, gym.spaces.Discrete(length + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {}

    def step(self, action):
        if self.np_random.random() < 0.8:
            self.cell = max(self.cell + 2 * int(action) - 1, 0)
        return self.cell, -COST, self.cell == self.length, False, {}

class Double(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

class Rule(TabularAgent):
    def update(self, step):
        future = 0.0 if step.terminated else self.gamma * step.next_q.max()
        error = step.reward + future - self.q_table[step.state, step.action]
        self.q_table[step.state, step.action] += step.step_size * error

class Plain:
    def __init__(self, env, gamma, seed, rate=0.2):
        self.env, self.gamma, self.rate, self.rng = env, gamma, rate, np.random.default_rng(seed)
        self.q = np.zeros((env.observation_space.n, env.action_space.n))

    def predict(self, state):
        return self.q[state].argmax()

    def learn(self, episodes):  # which is more than its budget of steps
        for _ in range(episodes):
            state, done = self.env.reset()[0], False
            while not done:
                action = self.rng.integers(2) if self.rng.random() < 0.3 else self.predict(state)
                after, reward, done, _, _ = self.env.step(action)
                target = reward + self.gamma * (not done) * self.q[after].max()
                self.q[state, action] += self.rate * (target - self.q[state, action])
                state = after
"""
BEST = -4 / 0.8
SMALL = {"steps": 600, "seeds": 2, "points": 2, "progress": False}


def run_cell(text=MINE):
    """Its names, defined as a notebook defines them."""
    exec(text, names := {"__name__": "__main__"})
    return names


@pytest.fixture
def mine(monkeypatch):
    Path("mine.py").write_text(MINE)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("mine", None)


def test_a_class_a_factory_and_an_instance_give_the_same_exact_runs():
    corridor = run_cell()["Corridor"]
    instance = corridor()
    found = [compare(env, SARSA, **SMALL) for env in (corridor, lambda: corridor(), instance)]
    assert found[0].finals["optimal_return"].tolist() == pytest.approx([BEST] * 2)
    assert found[0].sweep.labels == ["sarsa"]
    for other in found[1:]:
        assert_frame_equal(other.episodes, found[0].episodes)
        assert str(other).startswith("sarsa on Corridor\n")
    assert not hasattr(instance, "cell")
    assert "--tabulate" in str(found[0])


def test_a_sweep_tabulates_once_and_trains_on_the_table_only_if_asked(monkeypatch):
    corridor, kinds, resets = run_cell()["Corridor"], [], []

    def note(env, model):
        kinds.append(isinstance(model.env.envs[0].unwrapped, corridor))
        return {}

    real = gym_rlsuite.tabulate
    monkeypatch.setattr(gym_rlsuite, "tabulate", lambda env: resets.append(1) or real(env))
    options = SMALL | {"grid": {"gamma": [0.9, 1]}, "measure": note}
    assert "--tabulate" not in str(compare(corridor, ["sarsa"], tabulate=True, **options))
    compare(corridor, ["sarsa"], **options)
    assert (kinds, resets) == ([False] * 4 + [True] * 4, [1])


def test_an_env_past_the_budget_is_solved_and_graded_exactly_on_request(mine, monkeypatch):
    monkeypatch.setattr("gym_rlsuite.tabulation.api.UNASKED_CALLS", 10)
    monkeypatch.setattr("gym_rlsuite.tabulation.cache._ENTRIES", deque(maxlen=0))
    assert "--tabulate" in rlsuite("solve mine:Corridor", 1)
    assert f"{BEST:.6f}" in rlsuite("solve mine:Corridor --tabulate")

    np.savetxt("forward.csv", np.ones(5), "%d")
    grade = "evaluate forward.csv --env mine:Corridor --kind actions"
    assert "--tabulate" in rlsuite(grade)
    found = json.loads(rlsuite(f"{grade} --tabulate --json").splitlines()[0])
    assert (found["exact"], found["regret"]) == (True, pytest.approx(0, abs=1e-9))


@pytest.mark.parametrize(("epsilon", "right"), [(1, 0.5), (0.2, 1)])
def test_a_random_baseline_is_scored_as_random_and_an_exploring_agent_as_greedy(epsilon, right):
    class Baseline:
        def __init__(self, env, gamma, seed):
            self.generator = np.random.default_rng(seed)

        def learn(self, steps):
            pass

        def predict(self, _):
            return self.generator.integers(2) if self.generator.random() < epsilon else 1

    corridor = run_cell()["Corridor"]
    expected = exact.policy_return(corridor(), lambda _: [1 - right, right])
    returns = compare(corridor, Baseline, **SMALL | {"seeds": 5}).finals["return"]
    assert returns.tolist() == pytest.approx([expected] * 5)


def test_the_command_takes_an_env_a_wrapper_a_rule_and_a_plain_agent(mine, no_report):
    printed = rlsuite(
        "compare mine:Corridor --env-arg length=2 --wrapper mine:Double --algo mine:Rule "
        "--algo mine.py:Plain --set Plain:rate=0.1 --steps 1500 --seeds 2 --points 2 --out out"
    )
    rows = pd.read_csv("out/finals.csv")
    assert rows["algo"].tolist() == ["Rule", "Rule", "Plain", "Plain"]
    assert rows["step"].tolist() == [1500] * 4
    assert rows["return"].tolist() == pytest.approx([2 * -2 / 0.8] * 4)
    assert "Rule and Plain cannot be told apart" in printed


def test_a_plain_agent_gets_its_budget_of_episodes_and_is_shown_to_a_measure():
    names = run_cell()
    agent = Contender(names["Plain"], {"rate": 0.5})
    options = {"episodes": 30, "seeds": 2, "measure": lambda _, agent: {"rate": agent.rate}}
    found = compare(names["Corridor"], [agent], **options)
    assert found.finals[["episode", "rate"]].to_numpy().tolist() == [[30, 0.5]] * 2
    assert found.runs["episode"].tolist()[:10] == list(range(3, 31, 3))


def test_a_plain_agents_other_settings_are_not_taken_for_gamma_and_seed():
    names = run_cell()

    class Student(names["Plain"]):
        def __init__(self, env, alpha=0.1, gamma=0.95, epsilon=0.2):
            super().__init__(env, gamma, 0, alpha)
            self.given = {"alpha": alpha, "discount": gamma, "chance": epsilon}

    agent = Contender(Student, {"alpha": 0.5})
    found = compare(names["Corridor"], [agent], measure=lambda _, made: made.given, **SMALL)
    given = found.finals[["alpha", "discount", "chance"]].to_numpy()
    assert given.tolist() == [[0.5, 0.95, 0.2]] * 2
    with pytest.raises(ValueError, match=r"must take \(env, gamma, seed\)"):
        compare(names["Corridor"], [lambda env, alpha=0.1, epsilon=0.2: Student(env)], **SMALL)


def test_a_run_that_affects_the_next_fails_but_a_log_does_not():
    names, log = run_cell(), []

    class Leaking(names["Plain"]):
        table = np.zeros((9, 2))

        def learn(self, steps):
            self.q = self.table
            super().learn(steps)

    class Logging(names["Plain"]):
        def learn(self, steps):
            log.append(steps)
            super().learn(steps)

    found = compare(names["Corridor"], [Leaking, Logging], jobs=1, **SMALL)
    assert found.failures["algo"].tolist() == ["Leaking"] * 2
    assert found.failures["error"].str.contains("One run affects the next").tolist() == [True] * 2


def test_a_shared_generator_gives_each_seed_draws_of_its_own():
    names, generator = run_cell(), np.random.default_rng(0)

    class Drawing(names["Plain"]):
        def learn(self, steps):
            self.draw = generator.random()

    def draws(**options):
        found = compare(
            names["Corridor"], [Drawing], measure=lambda _, made: {"draw": made.draw}, **options
        )
        return found.finals["draw"].tolist()

    first, second = draws(jobs=1, **SMALL)
    assert first != second
    assert draws(jobs=1, first_seed=1, **SMALL)[0] == second
    assert generator.random() == np.random.default_rng(0).random()


class Noisy(gym.Env):
    """One step, which pays a standard normal draw from a generator that the constructor seeds."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, kind):
        np.random.seed(42)
        generators = {"own": np.random.default_rng(42), "python": random.Random(42)}
        self.parts = [SimpleNamespace(generator=generators.get(kind))]

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        generator = self.parts[0].generator or np.random
        draw = generator.gauss if isinstance(generator, random.Random) else generator.normal
        return 0, float(draw(0, 1)), True, False, {}


@pytest.mark.parametrize("kind", ["own", "python", "global"])
def test_a_seed_in_an_envs_constructor_makes_no_runs_or_test_episodes_alike(kind):
    options = {"steps": 100, "seeds": 2, "points": 2, "jobs": 1, "env_args": {"kind": kind}}
    measure = {"measure": lambda _, model: {"q": model.q_table.item()}}
    first, again = (compare(Noisy, ["q-learning"], **options, **measure).finals for _ in range(2))
    assert first["q"].nunique() == first["return"].nunique() == 2
    assert_frame_equal(first[["q", "return"]], again[["q", "return"]])
    experiment = Experiment.create(Noisy, "q-learning", env_args={"kind": kind}, seed=0)
    model, state = experiment.make_model().learn(10), np.random.get_state()[1].copy()
    score = experiment.scorer.score(model, Budget(100, 300), 0, 1.0, as_trained=True)
    assert len(set(score.returns)) == len(score.returns) == 300
    assert (np.random.get_state()[1] == state).all()


def test_a_partial_of_an_sb3_algorithm_is_pointed_to_contender():
    with pytest.raises(ValueError, match=r"Contender\(SARSA, settings=\{'gamma': 0.3\}\)"):
        compare("FrozenLake-v1", [functools.partial(SARSA, gamma=0.3)])


def test_a_plain_agent_is_sampled_where_there_is_no_table():
    class Leaner:
        def __init__(self, env, gamma, seed):
            pass

        def learn(self, steps):
            pass

        def predict(self, observation):
            return int(observation[2] + observation[3] > 0)

    found = compare(lambda: gym.make("CartPole-v1", max_episode_steps=30), Leaner, seeds=1)
    assert found.finals["return"][0] == 30


@pytest.mark.parametrize("as_dict", [False, True])
def test_a_plain_agent_sees_tuples_and_dicts_as_its_env_gives_them(as_dict):
    class Sticker:
        def __init__(self, env, gamma, seed):
            pass

        def learn(self, steps):
            pass

        def predict(self, seen):
            assert type(seen) is (dict if as_dict else tuple)
            return int(seen["cell"] >= 0 if as_dict else seen[0] < 20)

    def named_cells():
        env = run_cell()["Corridor"]()
        space = gym.spaces.Dict({"cell": env.observation_space})
        return gym.wrappers.TransformObservation(env, lambda cell: {"cell": cell}, space)

    found = compare(named_cells if as_dict else "Blackjack-v1", Sticker, seeds=1)
    assert found.finals["return"][0] == pytest.approx(BEST if as_dict else -0.350111, abs=1e-6)


def test_an_sb3_class_trains_as_it_would_alone_and_a_recurrent_one_is_sampled():
    def make_env():
        return gym.wrappers.TimeLimit(run_cell()["Corridor"](length=1), 3)

    def weights(env, model):
        return {"weights": model.policy.parameters_to_vector().sum()}

    recurrent = Contender(RecurrentPPO, {"batch_size": 8, "policy_kwargs.lstm_hidden_size": 2})
    options = {"settings": {"n_steps": 8}, "steps": 16, "seeds": 1, "points": 1, "preset": False}
    found = compare(make_env, [A2C, recurrent], measure=weights, **options)
    a2c, lstm = found.finals.to_dict("records")
    alone = A2C("MlpPolicy", make_env(), n_steps=8, seed=0, device="cpu").learn(16)
    assert a2c["weights"] == weights(None, alone)["weights"]
    assert a2c["return"] == exact.policy_return(make_env(), alone)
    assert lstm["test_episodes"] > 100
    assert "A recurrent policy's is sampled" in method_section(found).paragraphs[0]


def test_an_sb3_subclass_takes_the_preset_of_its_base_unless_it_has_a_constructor():
    class Same(A2C):
        pass

    class Own(SARSA):
        def __init__(self, *args, extra=1, **kwargs):
            super().__init__(*args, **kwargs)

    same, base = (Experiment.create("CartPole-v1", each) for each in (Same, "a2c"))
    assert (same.steps, same.settings) == (base.steps, base.settings)
    assert type(same.make_model()) is Same
    own = Experiment.create("Racetrack-L-mild-v0", Own, settings={"extra": 2})
    assert (own.steps, own.settings) == (5_000_000, {"extra": 2})


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("COST = 1.0", "COST = 3.0", "the env's code"),
        ("2 * reward", "6 * reward", "the env's code"),
        ("self.rate * (", "-self.rate * (", "an agent's code"),
    ],
)
def test_an_edited_cell_never_gives_the_old_results(old, new, cause, no_report, capsys):
    def run(text):
        names = run_cell(text)
        options = SMALL | {"wrappers": [names["Double"]], "out": "out", "progress": True}
        return compare(names["Corridor"], names["Plain"], **options).finals["return"][0]

    assert run(MINE) == run(MINE) == pytest.approx(2 * BEST)
    assert "2 of 2 runs were already finished" in capsys.readouterr().err
    assert run(MINE.replace(old, new)) < 2.5 * BEST
    assert f"since {cause} changed" in capsys.readouterr().err


def test_a_changed_instance_is_another_env(no_report):
    env = gym.wrappers.TimeLimit(run_cell()["Corridor"](), 50)
    for length in (4, 2):
        env.unwrapped.length = length
        found = compare(env, "sarsa", **SMALL, out="out")
        assert found.finals["optimal_return"][0] == pytest.approx(-length / 0.8)


@pytest.mark.parametrize(("first", "second"), [("mine", "mine"), ("ann", "bob")])
def test_files_of_one_name_in_two_folders_are_not_taken_for_each_other(first, second, mine):
    for folder, name in (("a", first), ("b", second)):
        Path(folder).mkdir()
        Path(folder, f"{name}.py").write_text("from mine import Plain")
        Path(folder, "mine.py").write_text(MINE)
    with pytest.raises(ValueError, match=r"b.mine.py, since the name mine is taken by .*a.mine.py"):
        compare("FrozenLake-v1", [f"a/{first}.py:Plain", f"b/{second}.py:Plain"], **SMALL)
    sys.modules.pop("ann", None)


def test_hidden_state_gives_exact_returns_and_says_why_there_is_no_regret():
    found = compare("ShortCorridor-v0", "sarsa", env_args={"max_episode_steps": 20}, **SMALL)
    assert found.finals["return"].tolist() == [-20, -20]
    assert "regret" not in found.finals
    assert "Returns are exact, but there is no regret." in str(found)


def test_a_factory_of_differing_envs_is_refused():
    corridor, lengths = run_cell()["Corridor"], iter(range(2, 99))
    with pytest.raises(ValueError, match="other rules each time"):
        compare(lambda: corridor(next(lengths)), "sarsa", **SMALL)


@pytest.mark.parametrize("cost", [None, 1])
def test_an_env_whose_seed_draws_its_rules_is_refused(cost):
    class Drawn(run_cell()["Corridor"]):
        def reset(self, *, seed=None, options=None):
            result = super().reset(seed=seed)
            if seed is not None or self.cost is None:
                self.cost = int(self.np_random.integers(2, 9))
            return result

        def step(self, action):
            state, _, *rest = super().step(action)
            return state, -self.cost, *rest

    Drawn.cost = cost
    with pytest.raises(ValueError, match="draws its rules at its first or a seeded reset"):
        compare(Drawn, "sarsa", **SMALL)


@pytest.mark.parametrize("name", ["Gridworld", "FrozenLake"])
def test_a_class_comes_before_a_registered_env_of_its_name(name, mine):
    Path("mine.py").write_text(f"{MINE}\nclass {name}(Corridor): pass")
    assert f"{BEST:.6f}" in rlsuite(f"solve mine:{name}")


def test_an_instance_that_cannot_be_copied_truly_is_refused():
    inner = run_cell()["Corridor"]()
    env = gym.wrappers.TransformReward(inner, lambda reward: inner.cell)
    with pytest.raises(ValueError, match=r"reading the original. Pass a function"):
        compare(env, "sarsa", **SMALL)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mine:Coridor --algo sarsa", "Did you mean 'Corridor'"),
        ("mine:Corridor --algo mine:Rul", "Did you mean 'Rule'"),
        ("mine:Corridor --algo gone/mine.py:Rule", "there is no file gone/mine.py"),
        ("mine:Corridor --algo Rule", "For your own, give MODULE:CLASS"),
        ("mine:Corridor --algo sarsa --wrapper Double", "Give MODULE:CLASS"),
        ("mine:Corridor --algo sarsa --env-arg size=2", "unexpected keyword argument 'size'"),
        ("mine:Corridor --algo mine:Plain --set rat=1", "Did you mean 'rate'"),
        ("mine:Corridor --algo mine:Corridor", "cannot train on"),
        ("CartPole-v1 --algo ppo --wrapper gymnasium.wrappers:NormalizeObservation", "a fixed one"),
        ("os:getcwd --algo sarsa", "must give a gym.Env"),
        ("CartPole-v1 --algo linear-q --tabulate", "CartPole"),
        ("FrozenLake-v1 --algo sarsa --steps 1 --episodes 1", "not both"),
    ],
)
def test_bad_input_names_its_cause(line, message, mine):
    assert message in rlsuite(f"train {line}", exit_code=1)
    assert not Path("runs").exists()


def test_a_run_of_a_users_code_is_scored_exactly_and_opens_without_importing_the_rule(mine):
    summary = train("mine:Corridor --wrapper mine:Double --algo mine:Rule --episodes 200")
    assert (summary["episodes"], summary["regret"]) == (200, 0)
    assert summary["optimal_return"] == pytest.approx(2 * BEST)
    with pytest.raises(ValueError, match="--env-arg wrappers="):
        open_run("run", "mine:Corridor")
    experiment, model = open_run("run", "mine:Corridor", {"wrappers": "mine:Double"})
    assert type(model).__name__ == "TabularAgent"
    assert exact.policy_return(experiment.make_env(), model) == pytest.approx(2 * BEST)


def test_a_plain_agent_trains_from_the_command(mine):
    summary = train("mine:Corridor --algo mine:Plain --steps 1000")
    assert summary["mean_return"] == pytest.approx(BEST)
    assert Path("run/curve.png").exists()


def test_a_folder_cannot_make_the_command_import_its_agent(mine):
    experiment = Experiment.create("FrozenLake-v1", "mine:Plain", steps=10)
    del sys.modules["mine"]
    Path("run").mkdir()
    Path("run/experiment.json").write_text(json.dumps(experiment.to_json()))
    Path("run/model.zip").touch()
    for line in ("train --resume run", "play run --gif a.gif", "evaluate run"):
        assert "could run other code" in rlsuite(line, exit_code=1)
    assert "mine" not in sys.modules


def test_an_instance_that_pickles_by_its_arguments_may_hold_arrays_but_no_lost_change():
    class Remade(run_cell()["Corridor"], gym.utils.EzPickle):
        def __init__(self):
            super().__init__()
            gym.utils.EzPickle.__init__(self)
            self.walls, self.prize = np.zeros(3), 1

    env = Remade()
    assert copy_of(env).prize == 1
    env.prize = 2
    with pytest.raises(ValueError, match="lose the change to prize"):
        copy_of(env)


def test_a_policy_is_chosen_by_the_features_and_a_misspelt_one_gets_a_suggestion():
    features = {"features": "one-hot"}
    model = Experiment.create("FrozenLake-v1", "reinforce", settings=features).make_model()
    assert type(model.policy).__name__ == "LinearPolicy"
    with pytest.raises(ValueError, match="Did you mean 'MlpPolicy'"):
        Experiment.create("CartPole-v1", "a2c", settings={"policy": "MlpPolcy"})


def test_a_plain_agent_is_scored_with_masks_if_it_takes_them(no_report):
    class LastAllowed:
        def __init__(self, env, gamma):
            pass

        def learn(self, steps):
            pass

        def predict(self, observation, action_masks=(1, 1)):
            return np.flatnonzero(action_masks)[-1]

    env = gym.make("Gambler-v0", goal=8)
    boldest = exact.policy_return(env, lambda capital: min(capital, 8 - capital))
    found = compare(env, [LastAllowed], steps=1, seeds=1)
    assert found.finals["return"].item() == pytest.approx(boldest)
