"""Calls `rlsuite` in this process."""

import json
import shlex
from pathlib import Path

from typer.testing import CliRunner

from rlsuite_train.cli import app


def rlsuite(line, exit_code=0):
    """What the command printed. Any error that would end in a traceback is raised."""
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def train(line, out="run"):
    """The summary of a run with seed 0."""
    rlsuite(f"train --seed 0 --out {out} {line}")
    return json.loads(Path(out, "summary.json").read_text())
