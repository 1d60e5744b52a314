"""What a comparison's report says."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from rlsuite_train.metrics import TRAINING_RETURN, VALUE_ERROR
from rlsuite_train.own_code import short_name
from rlsuite_train.remarks import discount_text, scoring_remarks
from rlsuite_train.sweeps import charts, verdicts
from rlsuite_train.sweeps.findings import Findings
from rlsuite_train.sweeps.method import method_section
from rlsuite_train.sweeps.page import Chart, Page, Section, Table, write_page
from rlsuite_train.sweeps.routes import route_section
from rlsuite_train.sweeps.wording import (
    counted,
    decimals_for,
    interval_columns,
    listed,
    number_text,
    percent,
)

FILES = {
    "runs.csv": "the greedy return along each run",
    "episodes.csv": "training return, length and success",
    "finals.csv": "a row for each run",
    "summary.csv": "a row for each agent",
    "differences.csv": "a row for each pair of agents",
    "figures": "each chart as PNG and SVG",
    "sweep.json": "what was asked for",
}
_MOST_FAILURES = 20
_BUDGET_TOLERANCE = 0.05


def write_report(comparison: Findings) -> None:
    page = short_page(comparison)
    *first, differences = page.sections
    sections = [
        *first,
        Section("Learning curves", charts=learning_charts(comparison)),
        differences,
        sensitivity_section(comparison),
        route_section(comparison),
        method_section(comparison),
    ]
    write_page(page._replace(sections=sections), comparison.folder)


def short_page(comparison: Findings, has_charts: bool = False) -> Page:
    """The verdict and its tables, for a terminal or a notebook."""
    of = comparison.sweep.metric.noun + discount_text(comparison.sweep.gamma)
    order = list(_ranked(comparison)["algo"])
    sections = [
        failure_section(comparison),
        result_section(comparison),
        *([Section("Learning curves", charts=curve_charts(comparison))] if has_charts else []),
        verdicts.difference_section(order, comparison.differences, comparison.level, of),
    ]
    return Page(title_of(comparison), _budget_text(comparison), sections, list(FILES.items()))


def title_of(comparison: Findings) -> str:
    labels = comparison.sweep.labels
    agents = listed(labels) if len(labels) <= 4 else f"{len(labels)} agents"
    return ", ".join(
        [f"{agents} on {short_name(comparison.sweep.env)}", *comparison.sweep.file_names.values()]
    )


def failure_section(comparison: Findings, where: str = "") -> Section:
    failures = comparison.failures
    text = (
        f"{len(failures):,} of {comparison.sweep.n_runs:,} runs failed. Every figure leaves them "
        "out, which may flatter their agents. Repeating the command tries them again."
    )
    rows = failures[["run", "error"]][:_MOST_FAILURES].to_numpy().tolist()
    note = "failures.csv lists them all." * (len(failures) > _MOST_FAILURES)
    tables = [Table("Failed runs", ["Run", "Error"], rows, note)] if rows else []
    return Section(f"Some runs failed{where}", [text] if rows else [], tables, tone="warning")


def result_section(comparison: Findings) -> Section:
    paragraphs, sweep = _answer(comparison), comparison.sweep
    if sweep.gamma < 1:
        why = " The env never ends, so that is the agents' highest gamma below 1; see --gamma."
        paragraphs.append(
            f"Every greedy return is{discount_text(sweep.gamma, ' ')}, whatever gamma its agent "
            "trained with." + why * (not sweep.is_gamma_given)
        )
    if sweep.metric == TRAINING_RETURN and sweep.recording.points:
        paragraphs.append("The env changes from episode to episode, so no one policy is scored.")
    agents = (arm.experiment.algorithm for arm in sweep.arms)
    paragraphs += _budget_remarks(comparison)
    paragraphs += scoring_remarks(sweep.arms[0].experiment_for(0).scorer, agents)
    return Section("Result", paragraphs, [_agent_table(comparison)], tone="answer")


def _budget_remarks(comparison: Findings) -> Iterator[str]:
    """Name each agent whose training was not what the budget suggests."""
    for label, index in comparison.best.items():
        run = comparison.sweep.arms[index].experiment_for(0)
        agent, steps = run.algorithm, pd.Series(comparison.scores(label, "step")).mean()
        may_stop_early = run.episodes or run.training_callbacks or agent.is_planner
        if not may_stop_early and abs(steps / run.steps - 1) > _BUDGET_TOLERANCE:
            why = ", since it finishes each rollout" if steps > run.steps else ""
            yield f"{label} trained for {steps:,.0f} steps a run instead of {run.steps:,}{why}."
        if agent.has_network:
            model = run.make_model()
            first_update = getattr(model, "learning_starts", getattr(model, "n_steps", 0))
            if steps < first_update:
                yield (
                    f"{label} had no time to learn: its runs took {steps:,.0f} steps, and its "
                    f"first update comes after {first_update:,}."
                )


def learning_charts(comparison: Findings) -> list[Chart]:
    ranked, found = list(_ranked(comparison)["algo"]), curve_charts(comparison)
    has_figures = any(np.isfinite(comparison.scores(label)).any() for label in ranked)
    return [*found, charts.seed_chart(comparison, ranked)] if has_figures else found


def curve_charts(comparison: Findings) -> list[Chart]:
    metric, found = comparison.sweep.metric, []
    scored = "The policy with exploration switched off. " * (metric != VALUE_ERROR)
    kinds = {
        "greedy": (False, False, f"{scored}Lines are means over the seeds."),
        "training": (True, False, "The episodes played while learning, exploration included."),
        "planning": (False, True, "A planner plays no episodes: it sweeps over the env's model."),
    }
    if metric in (TRAINING_RETURN, VALUE_ERROR):
        del kinds["greedy" if metric == TRAINING_RETURN else "training"]
    for name, (training, planners, caption) in kinds.items():
        curves = charts.learning_curves(comparison, training=training, planners=planners)
        if curves.has_figures():
            if any(np.isneginf(line.y).any() for line in curves.lines):
                caption += " Where a seed may never finish, the mean is minus infinity."
            if training:
                caption += _seeds_without_episodes(comparison, [e.label for e in curves.lines])
            elif any(np.isnan(line.y).any() for line in curves.lines):
                caption += " At a gap, some seed could not be scored."
            found.append(curves.chart(name, caption))
    return found


def _ranked(comparison: Findings) -> pd.DataFrame:
    """The summary, best first."""
    is_lower_better = comparison.sweep.metric.sign < 0
    return comparison.summary.sort_values(
        comparison.column, ascending=is_lower_better, kind="stable"
    )


def _seeds_without_episodes(comparison: Findings, labels: list[str]) -> str:
    counts = {label: int((comparison.scores(label, "episode") == 0).sum()) for label in labels}
    named = [f"{counted(count, 'seed')} of {label}" for label, count in counts.items() if count]
    return f" It leaves out {listed(named)}, in which no episode ended." if named else ""


def _answer(comparison: Findings) -> list[str]:
    ranked, pairs = _ranked(comparison).query("seeds > 0"), comparison.differences
    if ranked.empty:
        return ["No agent finished the seeds that it was to be scored on."]
    labels = list(ranked["algo"])
    if all(map(comparison.never_finishes, labels)):
        return _nobody_finishes(labels, comparison.finishing_verb(labels))
    figures = _figures(comparison, ranked)
    if len(labels) == 1:
        return [figures]
    if (pairs["test"] == "none").all():
        needed = "3 seeds with a grid" if comparison.picking else "2 seeds"
        return [f"Too few runs to tell the agents apart: that takes {needed}.", figures]
    if (pairs["better"].isna() & (pairs["test"] != "equal")).any():
        figures += " More seeds may yet show a difference that these cannot."
    return [verdicts.headline(labels, pairs, comparison.level), figures]


def _nobody_finishes(labels: list[str], verb: str) -> list[str]:
    headlines = {
        1: f"No run of {labels[0]} {verb}.",
        2: f"Neither {listed(labels, 'nor')} {verb}.",
    }
    return [
        headlines.get(len(labels), f"None of the agents {verb}."),
        "On every seed the greedy policy can go on for ever, and the env has no time limit. Train "
        "for longer, or set one with the env's argument max_episode_steps.",
    ]


def _figures(comparison: Findings, ranked: pd.DataFrame) -> str:
    """The best mean return beside the optimum, and the seeds that leave an agent without one."""
    leader, mean = ranked[["algo", comparison.column]].iloc[0]
    optimum, metric = comparison.optimum(), comparison.sweep.metric
    best = "" if optimum is None else f", where the optimum is {number_text(optimum)}"
    sentences = []
    if math.isfinite(mean) and len(ranked) == 1:
        sentences.append(f"{leader} reaches a mean {metric.noun} of {number_text(mean)}{best}.")
    elif math.isfinite(mean):
        extreme = f"{'highest' if metric.sign > 0 else 'lowest'} mean {metric.noun}"
        sentences.append(f"The {extreme} is {number_text(mean)}, by {leader}{best}.")
    if endless := [
        f"{count:,} of {counted(seeds, 'seed')} of {label}"
        for label, seeds in ranked[["algo", "seeds"]].itertuples(index=False)
        if (count := comparison.endless_seeds(label))
    ]:
        sentences.append(
            f"The greedy policy may never finish on {listed(endless)}, and one such seed makes a "
            "mean return minus infinity."
        )
    return " ".join(sentences)


def _agent_table(comparison: Findings) -> Table:
    summary, metric, level = _ranked(comparison), comparison.sweep.metric, percent(comparison.level)
    intervals = summary[[metric.column, "low", "high"]].to_numpy()
    columns = {"Agent": list(summary["algo"])}
    if comparison.picking:
        columns["Best grid point"] = list(summary["grid_point"])
    columns[f"Mean {metric.noun}"], columns[f"{level} interval"] = interval_columns(intervals)
    note = ""
    if "regret" in summary:
        decimals = decimals_for([*intervals, [comparison.optimum() or 0] * 3])
        columns["Regret"] = [
            # A regret that is shown as 0 would read as optimal.
            number_text(each, decimals) if round(each, decimals) or not each else f"{each:.1g}"
            for each in summary["regret"]
        ]
        note = f"Regret is how far the mean {metric.noun} falls short of the optimum. "
    if (summary["success"] > 0).any():
        columns["Success"] = ["n/a" if math.isnan(p) else f"{p:.1%}" for p in summary["success"]]
        if "success_low" in summary:
            columns[f"Its {level} interval"] = [
                "n/a" if math.isnan(low) else f"{low:.1%} to {high:.1%}"
                for low, high in summary[["success_low", "success_high"]].to_numpy()
            ]
    if any(endless := list(map(comparison.endless_seeds, summary["algo"]))):
        columns["May never finish"] = [counted(count, "seed") for count in endless]
    columns["Seeds"] = [
        f"{finished:,}" + f" ({failed:,} more failed)" * (failed > 0)
        for finished, failed in summary[["seeds", "failed"]].to_numpy().tolist()
    ]
    rows = list(zip(*columns.values(), strict=True))
    title = {
        TRAINING_RETURN: "All training episodes",
        VALUE_ERROR: "The values after training",
    }.get(metric, "The greedy policy after training" + discount_text(comparison.sweep.gamma))
    return Table(title, list(columns), rows, note + _split_text(comparison))


def sensitivity_section(comparison: Findings) -> Section:
    keys = comparison.sweep.grid_keys if np.isfinite(comparison.by_arm()).any() else []
    others = ", with each agent's other grid keys at their best" * (len(keys) > 1)
    found = [
        charts.sensitivity_curves(comparison, key).chart(
            f"sensitivity-{place}", f"The result at each {key}{others}. All seeds count here."
        )
        for place, key in enumerate(keys, 1)
    ]
    return Section("Sensitivity to the settings", charts=found)


def _budget_text(comparison: Findings) -> str:
    sweep = comparison.sweep
    steps = {arm.experiment.steps for arm in sweep.arms if not arm.is_planner}
    text = f"{counted(sweep.n_runs, 'run')}: {counted(sweep.seeds, 'seed')} for each agent"
    text += " and grid point" * bool(comparison.picking)
    if steps and sweep.recording.episodes:
        return f"{text}, {sweep.recording.episodes:,} training episodes a run."
    if len(steps) > 1:
        return f"{text}. Training differs in length, from {min(steps):,} to {max(steps):,} steps."
    return f"{text}, {steps.pop():,} training steps a run." if steps else f"{text}."


def _split_text(comparison: Findings) -> str:
    if not comparison.picking:
        return ""
    if comparison.picking == comparison.scoring:
        return "The one seed both picked the grid point and scored it, so the score is flattering."
    return (
        f"The first {counted(len(comparison.picking), 'seed')} picked each agent's grid point and "
        f"the other {len(comparison.scoring):,} scored it, so a lucky pick earns nothing."
    )
