"""Open a model file without knowing its algorithm."""

from typing import Any

import rlsuite_agents
from gym_rlsuite import checks
from rlsuite_agents.core.agent import Agent
from rlsuite_agents.core.settings import setting_names
from rlsuite_agents.files import model_file
from rlsuite_agents.files.archive import PathOrFile


def load(path: PathOrFile, env: Any = None, **replacements: Any) -> Agent:
    """The model in a file, running no code from it.

    A model of someone's own subclass opens as the class of ours that it extends, so that it can
    be graded without their code.
    """
    saved = model_file.read(path)
    exported = {name: getattr(rlsuite_agents, name) for name in rlsuite_agents.__all__}
    agents = {
        name: each
        for name, each in exported.items()
        if isinstance(each, type) and issubclass(each, Agent)
    }
    agent_class = agents[checks.choice("algorithm", saved["family"], agents)]
    known = ("policy", *setting_names(agent_class))
    settings = {name: value for name, value in saved["settings"].items() if name in known}
    attributes = saved["attributes"] if saved["algorithm"] == saved["family"] else {}
    saved |= {"algorithm": saved["family"], "settings": settings, "attributes": attributes}
    return model_file.rebuild(agent_class, saved, env, replacements, force_reset=False)
