"""Open a model file without knowing its algorithm."""

import warnings
from collections.abc import Iterator
from typing import Any

from stable_baselines3.common.type_aliases import GymEnv

from gym_rlsuite import checks
from rlsuite_agents.core.agent import Agent
from rlsuite_agents.core.settings import setting_names
from rlsuite_agents.files import model_file
from rlsuite_agents.files.archive import PathOrFile
from rlsuite_agents.files.codec import first_missing


def load(path: PathOrFile, env: GymEnv | str | None = None, **replacements: Any) -> Agent:
    """The model in a file, running no code from it.

    A model of someone's own subclass opens as the class of ours that it extends, so that it can
    be graded without their code.
    """
    saved = model_file.read(path)
    if saved.get("has_own_predict"):
        warnings.warn(
            f"The file's {saved['algorithm']!s:.60} has a hook or a predict of its own, so as "
            f"a {saved['family']!s:.60} it may play otherwise. Open it with that class's load()",
            stacklevel=2,
        )
    agents = {
        each.__name__: each for each in _our_subclasses(Agent) if "policy_aliases" in dir(each)
    }
    agent_class = agents[checks.choice("algorithm", saved["family"], agents)]
    known = ("policy", *setting_names(agent_class))
    settings = {name: value for name, value in saved["settings"].items() if name in known}
    attributes = saved["attributes"] if saved["algorithm"] == saved["family"] else {}
    attributes = {name: each for name, each in attributes.items() if not first_missing(each)}
    saved |= {"algorithm": saved["family"], "settings": settings, "attributes": attributes}
    return agent_class.from_saved(saved, env, replacements, force_reset=False)


def _our_subclasses(cls: Any) -> Iterator[type[Agent]]:
    for each in cls.__subclasses__():
        if model_file.family_of(each) is each:
            yield each
            yield from _our_subclasses(each)
