"""What a comparison's report says."""

import math
from functools import partial

import numpy as np
import pandas as pd

from rlsuite_train.remarks import discount_text
from rlsuite_train.statistics import Interval
from rlsuite_train.sweeps import charts
from rlsuite_train.sweeps.comparison import Comparison
from rlsuite_train.sweeps.method import method_section
from rlsuite_train.sweeps.page import (
    Chart,
    Page,
    Section,
    Table,
    interval_cells,
    number_text,
    write_page,
)
from rlsuite_train.sweeps.routes import route_charts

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


def write_report(comparison: Comparison) -> None:
    sections = [
        failure_section(comparison),
        result_section(comparison),
        Section("Learning curves", charts=learning_charts(comparison)),
        sensitivity_section(comparison),
        route_section(comparison),
        method_section(comparison),
    ]
    shown = [each for each in sections if each.tables or each.charts]
    page = Page(title_of(comparison), _budget_text(comparison), shown, list(FILES.items()))
    write_page(page, comparison.folder)


def title_of(comparison: Comparison) -> str:
    labels = comparison.sweep.labels
    agents = _listed(labels) if len(labels) <= 4 else f"{len(labels)} agents"
    return ", ".join([f"{agents} on {comparison.sweep.env}", *comparison.sweep.file_names.values()])


def failure_section(comparison: Comparison) -> Section:
    failures = comparison.failures
    text = (
        f"{len(failures):,} of {comparison.sweep.n_runs:,} runs failed. Every figure leaves them "
        "out, which may flatter their agents. Repeating the command tries them again."
    )
    rows = failures[["run", "error"]][:_MOST_FAILURES].to_numpy().tolist()
    note = "failures.csv lists them all." * (len(failures) > _MOST_FAILURES)
    tables = [Table("Failed runs", ["Run", "Error"], rows, note)] if rows else []
    return Section("Some runs failed", [text] if rows else [], tables, tone="warning")


def result_section(comparison: Comparison) -> Section:
    tables = [_agent_table(comparison)]
    if len(comparison.differences):
        tables.append(_difference_table(comparison))
    paragraphs, sweep = _answer(comparison), comparison.sweep
    if sweep.gamma < 1:
        why = " The env never ends, so that is the agents' highest gamma below 1; see --gamma."
        paragraphs.append(
            f"Every greedy return is{discount_text(sweep.gamma, ' ')}, whatever gamma its agent "
            "trained with." + why * (not sweep.is_gamma_given)
        )
    return Section("Result", paragraphs, tables, tone="answer")


def learning_charts(comparison: Comparison) -> list[Chart]:
    labels, optimum = comparison.sweep.labels, charts.optimum_of(comparison)
    planners = [label for label in labels if charts.unit_of(comparison, label) == "Sweeps"]
    learners = [label for label in labels if label not in planners]
    band = f"Lines are means over the seeds, and bands {_percent(comparison)} confidence intervals."
    greedy = "The policy with exploration switched off. "
    greedy_return, is_discounted = (
        charts.return_name(comparison, "Greedy"),
        comparison.sweep.gamma < 1,
    )
    kinds = [
        ("greedy", learners, charts.greedy_line, greedy_return, greedy + band),
        (
            "training",
            learners,
            charts.training_line,
            "Training return" + ", undiscounted" * is_discounted,
            "The episodes played while learning, exploration included.",
        ),
        (
            "planning",
            planners,
            charts.greedy_line,
            greedy_return,
            "A planner plays no episodes: it sweeps over the env's model.",
        ),
    ]
    found = []
    for name, group, make, measure, caption in kinds:
        lines = charts.lines_of(comparison, group, make)
        if any(np.isfinite(line.y.mean).any() for line in lines.values()):
            if any(np.isneginf(line.y.mean).any() for line in lines.values()):
                caption += " Where a seed may never finish, the mean is minus infinity."
            best = optimum
            if make is charts.training_line:
                caption += _seeds_without_episodes(comparison, group)
                best = None if is_discounted else optimum
            elif any(np.isnan(line.y.mean).any() for line in lines.values()):
                caption += " At a gap, some seed could not be scored."
            names = charts.unit_of(comparison, group[0]), measure
            found.append(Chart(name, caption, partial(charts.draw_lines, lines, names, best)))
    if any(np.isfinite(comparison.scores(label)).any() for label in labels):
        caption = "A dot for each seed and a bar at the mean, since a few bad runs can move a mean."
        found.append(Chart("seeds", caption, partial(charts.draw_seeds, comparison)))
    return found


def _seeds_without_episodes(comparison: Comparison, labels: list[str]) -> str:
    counts = {label: int((comparison.scores(label, "episode") == 0).sum()) for label in labels}
    named = [f"{_counted(count, 'seed')} of {label}" for label, count in counts.items() if count]
    return f" It leaves out {_listed(named)}, in which no episode ended." if named else ""


def _answer(comparison: Comparison) -> list[str]:
    summary, pairs = comparison.summary, comparison.differences
    ranked = summary[summary["seeds"] > 0].sort_values("return", ascending=False, kind="stable")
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
    return [_standing(labels, pairs), figures]


def _nobody_finishes(labels: list[str], verb: str) -> list[str]:
    headlines = {
        1: f"No run of {labels[0]} {verb}.",
        2: f"Neither {_listed(labels, 'nor')} {verb}.",
    }
    return [
        headlines.get(len(labels), f"None of the agents {verb}."),
        "On every seed the greedy policy can go on for ever, and the env has no time limit. Train "
        "for longer, or set one with the env's argument max_episode_steps.",
    ]


def _figures(comparison: Comparison, ranked: pd.DataFrame) -> str:
    """The best mean return beside the optimum, and the seeds that leave an agent without one."""
    leader, mean = ranked[["algo", "return"]].iloc[0]
    optimum = charts.optimum_of(comparison)
    best = "" if optimum is None else f", where the optimum is {number_text(optimum)}"
    sentences = []
    if math.isfinite(mean) and len(ranked) == 1:
        sentences.append(f"{leader} reaches a mean return of {number_text(mean)}{best}.")
    elif math.isfinite(mean):
        sentences.append(f"The highest mean return is {number_text(mean)}, by {leader}{best}.")
    if endless := [
        f"{count:,} of {_counted(seeds, 'seed')} of {label}"
        for label, seeds in ranked[["algo", "seeds"]].itertuples(index=False)
        if (count := comparison.endless_seeds(label))
    ]:
        sentences.append(
            f"The greedy policy may never finish on {_listed(endless)}, and one such seed makes a "
            "mean return minus infinity."
        )
    return " ".join(sentences)


def _standing(ranked: list[str], pairs: pd.DataFrame) -> str:
    """Whom the leader beats, and whom it does not."""
    losers = pairs["first"].where(pairs["better"] == pairs["second"], pairs["second"])
    losers = losers[pairs["better"].notna()]
    # With infinite or missing returns, the highest mean may still lose its pair.
    leader = min(ranked, key=list(losers).count)
    beaten = [each for each in ranked if each in set(losers[pairs["better"] == leader])]
    level = [each for each in ranked if each not in (leader, *beaten)]
    sentences = [f"{leader} does better than {_listed(beaten)}."] if beaten else []
    if len(level) == 1 or losers.empty:
        sentences.append(f"{_listed([leader, *level])} cannot be told apart.")
    elif level:
        sentences.append(f"{leader} cannot be told apart from {_listed(level, 'or')}.")
    return " ".join(sentences)


def _agent_table(comparison: Comparison) -> Table:
    summary = comparison.summary
    cells = [
        interval_cells(Interval(*each)) for each in summary[["return", "low", "high"]].to_numpy()
    ]
    columns = {"Agent": list(summary["algo"])}
    if comparison.picking:
        columns["Best grid point"] = list(summary["grid_point"])
    columns["Mean return"] = [mean for mean, _ in cells]
    columns[f"{_percent(comparison)} interval"] = [bounds for _, bounds in cells]
    note = ""
    if "regret" in summary:
        decimals = [len(mean.partition(".")[2]) or None for mean, _ in cells]
        columns["Regret"] = list(map(number_text, summary["regret"], decimals))
        note = "Regret is how far the mean return falls short of the optimum. "
    if (summary["success"] > 0).any():
        columns["Success"] = ["n/a" if math.isnan(p) else f"{p:.1%}" for p in summary["success"]]
        if "success_low" in summary:
            columns[f"Its {_percent(comparison)} interval"] = [
                "n/a" if math.isnan(low) else f"{low:.1%} to {high:.1%}"
                for low, high in summary[["success_low", "success_high"]].to_numpy()
            ]
    if any(endless := list(map(comparison.endless_seeds, summary["algo"]))):
        columns["May never finish"] = [_counted(count, "seed") for count in endless]
    columns["Seeds"] = [
        f"{finished:,}" + f" ({failed:,} more failed)" * (failed > 0)
        for finished, failed in summary[["seeds", "failed"]].to_numpy().tolist()
    ]
    rows = list(zip(*columns.values(), strict=True))
    return Table(
        "The greedy policy after training" + discount_text(comparison.sweep.gamma),
        list(columns),
        rows,
        note + _split_text(comparison),
    )


def _difference_table(comparison: Comparison) -> Table:
    pairs, percent = comparison.differences, _percent(comparison)
    rows = [
        (f"{first} minus {second}", *interval_cells(Interval(*bounds)), verdict)
        for first, second, *bounds, verdict in pairs[
            ["first", "second", "difference", "low", "high", "verdict"]
        ].itertuples(index=False)
    ]
    note = "An agent is called better only if the interval leaves out zero."
    if len(pairs) > 1:
        note += f" The {len(pairs)} intervals are widened so that all hold together at {percent}."
    if (pairs["test"] == "sign").any():
        note += (
            " Differences that are infinite, or all alike, have no interval: the sign test counts "
            "the seeds that each agent wins instead."
        )
    return Table(
        "Differences in return" + discount_text(comparison.sweep.gamma),
        ["Pair", "Difference", f"{percent} interval", "Verdict"],
        rows,
        note,
    )


def sensitivity_section(comparison: Comparison) -> Section:
    keys = comparison.sweep.grid_keys
    others = ", with each agent's other grid keys at their best" * (len(keys) > 1)
    found = [
        Chart(
            f"sensitivity-{place}",
            f"The final return at each {key}{others}. All seeds count here.",
            partial(charts.draw_sensitivity, comparison, key),
        )
        for place, key in enumerate(keys, 1)
        if np.isfinite(comparison.by_arm()).any()
    ]
    return Section("Sensitivity to the settings", charts=found)


def route_section(comparison: Comparison) -> Section:
    text = (
        "The greedy policy's likeliest way from the start (blue) to the goal (green), for each of "
        "the last seeds, with a dot for every step. The more seeds share a route, the thicker it "
        "is. Where moves can fail, episodes take longer on average."
    )
    return Section("Learned routes", [text], charts=route_charts(comparison))


def _budget_text(comparison: Comparison) -> str:
    sweep = comparison.sweep
    steps = {arm.experiment.steps for arm in sweep.arms if not arm.is_planner}
    text = f"{_counted(sweep.n_runs, 'run')}: {_counted(sweep.seeds, 'seed')} for each agent"
    text += " and grid point" * bool(comparison.picking)
    if steps and sweep.recording.episodes:
        return f"{text}, {sweep.recording.episodes:,} training episodes a run."
    if len(steps) > 1:
        return f"{text}. Training differs in length, from {min(steps):,} to {max(steps):,} steps."
    return f"{text}, {steps.pop():,} training steps a run." if steps else f"{text}."


def _split_text(comparison: Comparison) -> str:
    if not comparison.picking:
        return ""
    if comparison.picking == comparison.scoring:
        return "The one seed both picked the grid point and scored it, so the score is flattering."
    return (
        f"The first {_counted(len(comparison.picking), 'seed')} picked each agent's grid point and "
        f"the other {len(comparison.scoring):,} scored it, so a lucky pick earns nothing."
    )


def _percent(comparison: Comparison) -> str:
    return f"{100 * comparison.level:g}%"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(names: list[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
