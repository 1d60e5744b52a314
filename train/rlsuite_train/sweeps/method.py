"""The report's Method: all that a write-up needs to say of the env and the agents."""

import inspect
from importlib import metadata
from typing import Any

from rlsuite_agents.core.settings import setting_names
from rlsuite_train.experiment import Experiment
from rlsuite_train.remarks import discount_text
from rlsuite_train.scoring import CURVE_BUDGET, FINAL_BUDGET, STEP_CAP
from rlsuite_train.sweeps import charts
from rlsuite_train.sweeps.comparison import Comparison
from rlsuite_train.sweeps.page import Section, Table
from rlsuite_train.sweeps.plan import settings_text

_PLUMBING = ("backend", "device", "fused", "seed", "stats_window_size", "verbose")


def method_section(comparison: Comparison) -> Section:
    sweep = comparison.sweep
    discount = discount_text(sweep.gamma, "") or "undiscounted"
    scoring = (
        f"Greedy returns are exact: worked out from the env's model, {discount} and within any "
        "time limit, so only training is random."
        if "regret" in comparison.finals
        else f"Greedy returns are {discount}. A final one is the mean of at least "
        f"{FINAL_BUDGET.episodes} fresh episodes, and each earlier one of {CURVE_BUDGET.episodes} "
        "or more."
    )
    if "cut_off" in comparison.finals:
        scoring += f" Some episodes had not ended after {STEP_CAP:,} steps, and were cut off there."
    statistics = (
        "Intervals are Student's t over the seeds. Differences are paired by seed, with "
        "Bonferroni's correction for the number of pairs. In a curve, a run that stopped early "
        "goes on at its last figure."
    )
    arguments = sweep.arms[0].experiment.env_args
    grids = {key: value for key, value in arguments.items() if _is_grid(value)}
    shown = settings_text(arguments | dict.fromkeys(grids, "(below)") | dict(sweep.file_names))
    env = f"The env is {sweep.env}" + f", with {shown:.300}" * bool(shown)
    made = f"{env}. Made by gym-rlsuite {metadata.version('gym-rlsuite')}."
    with comparison.journal() as journal:
        if inherited := journal.count_inherited():
            made += f" {inherited:,} of the runs are kept from a folder of version 0.1.0."
    listings = [(sweep.file_names.get(key, key), "\n".join(rows)) for key, rows in grids.items()]
    tables = _agent_tables(comparison)
    return Section("Method", [scoring, statistics, made], tables, listings=listings)


def _is_grid(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, str) for row in value)


def _agent_tables(comparison: Comparison) -> list[Table]:
    sweep, runs, settings = comparison.sweep, [], []
    for label, best in comparison.best.items():
        arm = sweep.arms[best]
        run, first = arm.experiment_for(0), arm.experiment.seed
        unit = charts.unit_of(comparison, label)
        count = sweep.recording.episodes if unit == "Episodes" else run.steps
        budget = f"{count:,} {unit.lower()}" + " at most" * arm.is_planner
        chosen = settings_text(run.settings | run.wrappers | run.training_callbacks)
        settings.append((label, chosen or "none", settings_text(_defaults(run))))
        seeds = f"{first} to {first + sweep.seeds - 1}"
        runs.append((label, run.algorithm.class_name, budget, seeds))
    by_visits = any(
        "visit_scale" in row[-1] and "learning_rate=" not in "".join(row) for row in settings
    )
    note = "With no learning_rate, the step size is visit_scale / (visit_scale - 1 + visits)."
    return [
        Table("Agents", ["Agent", "Class", "Training", "Seeds"], runs),
        Table(
            "Settings",
            ["Agent", "Given, or from the preset", "Defaults"],
            settings,
            note * by_visits,
        ),
    ]


def _defaults(run: Experiment) -> dict[str, Any]:
    """As the model holds them or, where it has made an object of one, as its class declares it."""
    model = run.make_model()
    declared = inspect.signature(type(model)).parameters.values()
    pairs = [(each.name, each.default) for each in declared]
    pairs += [(name, getattr(model, name, None)) for name in setting_names(type(model))]
    plain = {name: value for name, value in pairs if isinstance(value, int | float | str)}
    left_out = {*_PLUMBING, *run.settings}
    return {name: plain[name] for name in sorted(plain) if name not in left_out and name[0] != "_"}
