"""The report's Method: all that a write-up needs to say of the env and the agents."""

import inspect
from importlib import metadata
from typing import Any

import torch

from rlsuite_train.experiment import Experiment
from rlsuite_train.metrics import GAIN, TRAINING_RETURN, VALUE_ERROR
from rlsuite_train.own_code import short_name
from rlsuite_train.remarks import discount_text
from rlsuite_train.sampling import STEP_CAP
from rlsuite_train.scoring import CURVE_BUDGET, FINAL_BUDGET
from rlsuite_train.sweeps.findings import Findings
from rlsuite_train.sweeps.page import Section, Table
from rlsuite_train.sweeps.plan import settings_text, value_text

_PLUMBING = ("backend", "device", "fused", "policy", "seed", "stats_window_size", "verbose")
_SCORING = {
    GAIN: "Each greedy policy's reward per step is exact: worked out from the env's model.",
    TRAINING_RETURN: "A run's figure is the mean return of all its training episodes.",
    VALUE_ERROR: "The error is the root mean square over the states in which an agent acts, "
    "against the exact values of its target policy at its own gamma.",
}


def method_section(comparison: Findings) -> Section:
    sweep = comparison.sweep
    statistics = (
        "Intervals are Student's t over the seeds. Differences are paired by seed, with "
        "Bonferroni's correction for the number of pairs. In a curve, a run that stopped early "
        "goes on at its last figure."
    )
    first = sweep.arms[0].experiment
    grids = {key: value for key, value in first.env_args.items() if _is_grid(value)}
    shown = settings_text(first.env_args | dict.fromkeys(grids, "(below)") | dict(sweep.file_names))
    env = f"The env is {short_name(sweep.env)}" + f", with {shown:.300}" * bool(shown)
    env += ", and agents train on its table" * first.tabulate
    made = f"{env}. Made by gym-rlsuite {metadata.version('gym-rlsuite')}."
    with comparison.journal() as journal:
        if inherited := journal.count_inherited():
            made += f" {inherited:,} of the runs are kept from a folder of version 0.1.0."
    return Section(
        "Method",
        [_SCORING.get(sweep.metric) or _scoring_text(comparison), statistics, made],
        _agent_tables(comparison),
        listings=[("To make this again", comparison.repeat)],
        grids=[(sweep.file_names.get(key, key), "\n".join(rows)) for key, rows in grids.items()],
    )


def _scoring_text(comparison: Findings) -> str:
    discount = discount_text(comparison.sweep.gamma, "") or "undiscounted"
    scorer = comparison.sweep.arms[0].experiment_for(0).scorer
    if scorer.task is not None:
        text = (
            f"Greedy returns are exact: worked out from the env's model, {discount} and within any "
            "time limit, so only training is random."
        )
        if scorer.task.time_limit and comparison.optimum() is not None:
            text += (
                " The optimum may act on the time that is left, so even the best policy that "
                "does not see the time can have some regret."
            )
        return text + " A recurrent policy's is sampled instead." * (
            "test_episodes" in comparison.finals
        )
    text = (
        f"Greedy returns are {discount}. A final one is the mean of at least "
        f"{FINAL_BUDGET.episodes} fresh episodes, and each earlier one of {CURVE_BUDGET.episodes} "
        "or more."
    )
    if "cut_off" in comparison.finals:
        text += f" Some episodes had not ended after {STEP_CAP:,} steps, and were cut off there."
    return f"{text} {scorer.why_sampled.rstrip('.')}."


def _is_grid(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, str) for row in value)


def _agent_tables(comparison: Findings) -> list[Table]:
    sweep, runs, settings, tried = comparison.sweep, [], [], []
    for label, best in comparison.best.items():
        arm = sweep.arms[best]
        run = arm.experiment_for(0)
        model, budget = run.make_model(), f"{run.episodes or run.steps:,} {arm.unit}"
        chosen = settings_text(run.settings | run.wrappers | run.training_callbacks)
        settings.append((label, chosen or "none", settings_text(_defaults(run, model))))
        seeds = f"{run.seed} to {run.seed + sweep.seeds - 1}"
        budget += " at most" * arm.is_planner
        runs.append((label, short_name(run.algo), _approximator(run, model), budget, seeds))
        points = [sweep.arms[index].point for index in comparison.arms_of(label)]
        for key, value in arm.point.items():
            values = dict.fromkeys(value_text(point[key]) for point in points)
            tried.append((label, key, ", ".join(values), value_text(value)))
    by_visits = any(
        "visit_scale" in row[-1] and "learning_rate=" not in "".join(row) for row in settings
    )
    note = "With no learning_rate, the step size is visit_scale / (visit_scale - 1 + visits)."
    tables = [
        Table("Agents", ["Agent", "Algorithm", "What it learns", "Training", "Seeds"], runs),
        Table("The grid", ["Agent", "Setting", "Tried", "Picked"], tried),
        Table(
            "Settings",
            ["Agent", "Given, or from the preset", "Defaults"],
            settings,
            note * by_visits,
        ),
    ]
    return [table for table in tables if table.rows]


def _approximator(run: Experiment, model: Any) -> str:
    """The table, the features or the network, whether it was given or is the default."""
    if run.algorithm.is_plain:
        return ""
    policy = model.policy
    if not run.algorithm.has_network:
        size = " x ".join(map("{:,}".format, policy.array("weights").shape))
        features = getattr(policy, "features", None)
        return f"A table of {size}" if features is None else f"{size} weights on {features!r:.200}"
    activation = getattr(policy, "activation_fn", torch.nn.Identity).__name__
    layers = f"layers {value_text(getattr(policy, 'net_arch', '?'))} with {activation}"
    return f"{type(policy).__name__}: {policy.features_extractor_class.__name__}, then {layers}"


def _defaults(run: Experiment, model: object) -> dict[str, Any]:
    """The settings that were left at their defaults, from the model or else its signature."""
    declared = inspect.signature(run.algorithm.maker).parameters.values()
    pairs = [(each.name, each.default) for each in declared]
    pairs += [(name, getattr(model, name, None)) for name in run.algorithm.setting_names()]
    plain = {name: value for name, value in pairs if isinstance(value, int | float | str)}
    left_out = {*_PLUMBING, *run.settings}
    if run.settings.get("epsilon") is not None:
        left_out |= {name for name in plain if name.startswith("exploration_")}
    return {name: plain[name] for name in sorted(plain) if name not in left_out and name[0] != "_"}
