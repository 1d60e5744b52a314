"""Running a study's sweeps, and writing its page."""

import importlib
import sys
from pathlib import Path

from gym_rlsuite import checks
from rlsuite_train.studies import STUDIES
from rlsuite_train.sweeps.folder import FIGURES, REPORT
from rlsuite_train.sweeps.page import Page, write_page
from rlsuite_train.sweeps.report import failure_section


def run_study(
    name: str, folder: Path, quick: bool, jobs: int | None = None, scheduler: str | None = None
) -> Page:
    """Each sweep gets a folder of its own inside `folder`, from which it resumes."""
    module = STUDIES[checks.choice("study", name, STUDIES)]
    study = importlib.import_module(f"{__package__}.{module}")
    sweeps, results = study.sweeps(quick), {}
    own = {REPORT, FIGURES, *sweeps}
    if foreign := {path.name for path in folder.glob("[!.]*")} - own:
        raise ValueError(
            f"{folder} holds {min(foreign)}, which is not this study's: choose another"
        )
    for part, sweep in sweeps.items():
        print(f"{name}: {part}", file=sys.stderr)
        results[part] = sweep(jobs=jobs, scheduler=scheduler, out=folder / part)

    warnings = [failure_section(each) for each in results.values() if len(each.failures)]
    subtitle = f"After {study.SOURCE}. Ranges in brackets are 95% confidence intervals over seeds."
    if quick:
        subtitle += " This is a quick run, cut too short to stand beside the published figures."
    links = [(f"{part}/{REPORT}", "that sweep's own report and tables") for part in sweeps]
    links.append((FIGURES, "each chart as PNG and SVG"))
    page = Page(study.TITLE, subtitle, [*warnings, *study.analyse(results)], links)
    write_page(page, folder)
    return page
