"""What decides a sweep's results besides its description: code, data files and versions."""

import os
import platform
import sys
from importlib import metadata
from typing import NamedTuple

from rlsuite_agents.files.model_file import versions
from rlsuite_train.data_files import FilesRead
from rlsuite_train.fingerprint import OUR_PACKAGES, Fingerprint, package_digest
from rlsuite_train.sweeps.plan import Sweep


class Inputs(NamedTuple):
    """`facts` maps the name by which a message calls each input to its hash or version."""

    facts: dict[str, str]
    has_foreign_code: bool


def inputs_of(sweep: Sweep) -> Inputs:
    prints = _fingerprints(sweep)
    installed = versions() | {name: metadata.version(name) for name in ("sb3-contrib", "scipy")}
    installed["Python"] = ".".join(platform.python_version_tuple()[:2])
    facts = {f"the version of {name}": version for name, version in installed.items()}
    facts["gym-rlsuite's own code"] = "".join(map(package_digest, OUR_PACKAGES))
    facts["the discount of the scores"] = str(sweep.gamma)
    facts |= {name: each.digest for name, each in prints.items()}
    facts |= _command_line(prints)
    return Inputs(facts, any(each.has_foreign_code for each in prints.values()))


def worker_facts(sweep: Sweep) -> dict[str, str]:
    """The inputs that a worker takes from its own machine, by name. They must equal ours."""
    with FilesRead() as files:
        prints = _fingerprints(sweep)
        facts = {name: each.imported_digest() for name, each in prints.items()}
    for name in {name for each in prints.values() for name in each.variables}:
        facts[f"the variable {name}"] = Fingerprint(os.environ.get(name)).digest  # it may be secret
    facts["the version of gym-rlsuite"] = metadata.version("gym-rlsuite")
    return facts | files.digests() | _command_line(prints)


def _command_line(prints: dict[str, Fingerprint]) -> dict[str, str]:
    is_read = any(each.reads_arguments for each in prints.values())
    return {"the command line": Fingerprint(sys.argv[1:]).digest} if is_read else {}


def _fingerprints(sweep: Sweep) -> dict[str, Fingerprint]:
    return {
        "the env's code": Fingerprint(sweep.job(0).experiment.env_code()),
        "an agent's code": Fingerprint([arm.experiment.algorithm.maker for arm in sweep.arms]),
        "the measure": Fingerprint([sweep.recording.measure, sweep.recording.track]),
    }
