"""What `help()` and an editor show of each agent."""

import inspect
import pydoc
import re

import pytest
from every_agent import AGENTS, class_of, make

import rlsuite_agents
from rlsuite_agents import QLearning, TabularAgent
from rlsuite_agents.files import model_file

CLASSES = sorted({TabularAgent, *map(class_of, AGENTS)}, key=lambda each: each.__name__)


@pytest.mark.parametrize("agent", CLASSES)
def test_every_argument_is_named_and_explained(agent):
    parameters = inspect.signature(agent).parameters
    assert not any(
        each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL) for each in parameters.values()
    )
    assert re.findall(r":param (\w+):", agent.__init__.__doc__) == list(parameters)
    assert ":param seed:" in pydoc.render_doc(agent, renderer=pydoc.plaintext)


@pytest.mark.parametrize("agent", CLASSES)
def test_no_two_bases_share_an_ancestor(agent):
    for cls in agent.__mro__:
        ancestors = [each for base in cls.__bases__ for each in base.__mro__[:-1]]
        assert len(ancestors) == len(set(ancestors))


@pytest.mark.parametrize("name", AGENTS)
def test_a_file_holds_a_users_attributes_private_ones_too_and_none_of_ours(name, tmp_path):
    model = make(name).learn(60)
    model.notes, model._tally = "mine", [1, 2]
    model.save(tmp_path / "model")
    assert model_file.read(tmp_path / "model")["attributes"] == {"notes": "mine", "_tally": [1, 2]}
    assert class_of(name).load(tmp_path / "model")._tally == [1, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"temperature": 0.1}, "temperature=0.1 has no effect without exploration='softmax'"),
        ({"ucb_c": 1, "exploration": "softmax"}, "ucb_c=1 has no effect"),
        ({"epsilon": 1, "exploration_final_eps": 0.05}, "final_eps=0.05 has no effect together"),
        ({"epsilon": 0.2, "exploration_initial_eps": 1}, "initial_eps=1 has no effect"),
        ({"epsilon": 0.2, "exploration_fraction": 0.5}, "fraction=0.5 has no effect"),
        ({"learning_rate": 0.1, "visit_scale": 1}, "visit_scale=1 has no effect"),
    ],
)
def test_a_setting_that_others_leave_without_effect_is_named(settings, message):
    with pytest.warns(UserWarning, match=message) as caught:
        rlsuite_agents.QLearning("TabularPolicy", "FrozenLake-v1", **settings)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_settings_that_have_their_effect_raise_no_warning():
    for agent, settings in [
        ("QLearning", {"temperature": 0.1, "exploration": "softmax", "visit_scale": 1}),
        ("QLearning", {"epsilon": 1, "exploration_decay": 0.9, "exploration_final_eps": 0.05}),
        ("DoubleQLearning", {"epsilon": 0.01, "learning_rate": 0.1}),
        ("Reinforce", {"visit_scale": 1}),
    ]:
        model = getattr(rlsuite_agents, agent)("TabularPolicy", "FrozenLake-v1", **settings)
        assert type(model)("TabularPolicy", "FrozenLake-v1", **model.settings).settings


def test_a_setting_written_as_a_class_attribute_is_said_to_have_no_effect(recwarn):
    class Myopic(QLearning):
        gamma = 0.5

    assert Myopic("TabularPolicy", "FrozenLake-v1", gamma=0.9).gamma == 0.9
    assert not recwarn
    with pytest.warns(UserWarning, match="Myopic.gamma = 0.5 has no effect"):
        Myopic("TabularPolicy", "FrozenLake-v1")


def test_a_rule_that_averages_masked_values_is_told_of_their_minus_infinity():
    class Averaging(TabularAgent):
        def update(self, step):
            self.q_table[step.state, step.action] = step.next_q.mean()

    with pytest.raises(ValueError, match="minus infinity that next_q holds for masked actions"):
        Averaging("TabularPolicy", "Taxi-v4", seed=0).learn(100)
