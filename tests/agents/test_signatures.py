"""What `help()` and an editor show of each agent."""

import inspect
import pydoc
import re

import pytest
from every_agent import AGENTS, class_of, make

from rlsuite_agents import TabularAgent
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
