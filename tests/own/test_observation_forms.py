"""A user's policy is given each observation as their env gives it, whatever its space says."""

from collections import namedtuple

import numpy as np
import pytest
from gymnasium import spaces
from own_envs import Line

from gym_rlsuite import exact, tabulate
from rlsuite_agents import LinearQLearning, QLearning, TDPrediction
from rlsuite_train import compare
from rlsuite_train.grading.layout import layout_of
from rlsuite_train.grading.tables import read_table
from rlsuite_train.sampling import Budget

Place = namedtuple("Place", "x side")
PARTS = spaces.Dict({"x": spaces.Discrete(5), "side": spaces.Discrete(2)})
FORMS = {
    "keys out of order": (PARTS, lambda x: {"x": x, "side": 1}),
    "float64": (spaces.Box(0, 1, (1,)), lambda x: np.array([x / 5])),
    "integers in a Box": (spaces.Box(0, 4, (2,)), lambda x: np.array([x, 1])),
    "tuple": (spaces.MultiDiscrete([5, 2]), lambda x: (x, 1)),
    "list": (spaces.MultiDiscrete([5, 2]), lambda x: [x, 1]),
    "named tuple": (spaces.Tuple(list(PARTS.values())[::-1]), lambda x: Place(np.int64(x), 1)),
}
EACH = pytest.mark.parametrize(("space", "observe"), FORMS.values(), ids=FORMS)


def knowing(observe):
    """Goes right where it knows the observation, as a dict of Q-values does."""
    known = {repr(observe(x)) for x in range(5)}
    return lambda observation: int(repr(observation) in known)


def line(space, observe, **more):
    return Line(observation_space=space, observe=observe, **more)


@EACH
def test_a_function_a_predict_and_the_table_see_the_envs_own_form(space, observe):
    env, policy = line(space, observe), knowing(observe)
    agent = type("Agent", (), {"predict": staticmethod(policy)})()
    assert exact.policy_return(env, policy) == exact.policy_return(env, agent) == -4
    table = tabulate(env)
    assert repr([table.reset()[0], table.step(1)[0]]) == repr([observe(0), observe(1)])
    assert exact.policy_return(env, QLearning("TabularPolicy", table, seed=0).learn(3000)) == -4
    model = TDPrediction("TabularPolicy", env, target_policy=policy, gamma=1, seed=0).learn(200)
    assert model.state_values(observe(0)) == pytest.approx(-4, abs=0.5)


@pytest.mark.parametrize("is_finite", [True, False])
@pytest.mark.parametrize("form", ["keys out of order", "float64", "tuple"])
def test_a_plain_agent_is_scored_on_the_form_that_it_trained_on(form, is_finite, monkeypatch):
    class Agent:
        def __init__(self, env, gamma, seed):
            self.env, self.predict = env, knowing(FORMS[form][1])

        def learn(self, steps):
            pass

    def end(env):
        noise = 0 if is_finite else env.np_random.normal(0, 1e-9)
        return {"reward": noise - 1, "truncated": env.steps == 9}

    monkeypatch.setattr("rlsuite_train.sweeps.run.FINAL_BUDGET", Budget(3, 0))
    env = line(*FORMS[form], on_step=end)
    finals = compare(env, Agent, steps=1, seeds=1, points=1, progress=False).finals
    assert finals["return"].item() == pytest.approx(-4)
    assert ("regret" in finals) == is_finite


def test_fractions_in_a_space_of_integers_are_refused():
    env = line(spaces.Box(0, 4, (1,), np.int64), lambda x: np.array([x / 2]))
    with pytest.raises(ValueError, match=r"does not fit .* as int64 it would be \[0\]"):
        tabulate(env)


def test_a_linear_agent_names_the_wrapper_for_a_dict():
    with pytest.raises(ValueError, match="FlattenObservation"):
        LinearQLearning("LinearPolicy", line(*FORMS["keys out of order"]))


def cell(observation):
    features = np.zeros((5, 2))
    features[observation] = 1
    return features.ravel()


@pytest.mark.parametrize(
    ("form", "features"),
    [
        ("named tuple", cell),
        ("tuple", lambda seen: cell(tuple(seen))),
        ("keys out of order", lambda seen: cell((seen["x"], seen["side"]))),
    ],
)
def test_a_feature_function_gets_one_form_in_training_and_in_predict(form, features):
    space, observe = FORMS[form]
    model = LinearQLearning("LinearPolicy", line(space, observe), features=features, seed=0)
    model.learn(2000)
    np.testing.assert_allclose(model.action_values(observe(3)).ravel(), model.weights[7])
    assert exact.policy_return(line(space, observe), model) == -4


def test_a_feature_function_that_takes_an_array_for_a_tuple_is_refused():
    with pytest.raises(ValueError, match=r"x\[tuple\(obs\)\]"):
        LinearQLearning("LinearPolicy", line(*FORMS["tuple"]), features=cell)


def test_a_table_for_a_box_of_whole_numbers_may_have_an_axis_for_each(tmp_path):
    env = line(spaces.Box(1, 5, (2,), np.int64), lambda x: np.array([x + 1, 2]))
    q_values = np.zeros((5, 5, 2))
    q_values[:, 1, 1] = 0.5
    np.save(tmp_path / "q.npy", q_values)
    assert exact.policy_return(env, q_values.argmax(axis=2)) == -4
    assert exact.policy_return(env, read_table(tmp_path / "q.npy", layout_of(env)).policy()) == -4
