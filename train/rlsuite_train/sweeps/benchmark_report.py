"""What the report on several envs says."""

import numpy as np

from gym_rlsuite import plot
from rlsuite_train.sweeps import report, verdicts
from rlsuite_train.sweeps.benchmark import BenchmarkFindings
from rlsuite_train.sweeps.charts import Curves
from rlsuite_train.sweeps.folder import FIGURES, REPORT
from rlsuite_train.sweeps.page import Page, Section, Table
from rlsuite_train.sweeps.wording import counted, interval_columns, listed, number_text, percent

TABLES = {
    "scores": "a row for each run",
    "summary": "a row for each agent",
    "differences": "a row for each pair of agents",
    "profiles": "the performance profiles",
}


def short_page(benchmark: BenchmarkFindings) -> Page:
    labels, envs = benchmark.labels, list(benchmark.comparisons)
    agents = listed(labels) if len(labels) <= 4 else f"{len(labels)} agents"
    ranked = benchmark.summary.sort_values("iqm", ascending=False, kind="stable")
    order, level = list(ranked["algo"]), benchmark.level
    leader = f"The highest interquartile mean score is {number_text(ranked['iqm'].iloc[0])}"
    answer = [f"{leader}, by {order[0]}. What 0 and 1 stand for on each env is given below."]
    if len(labels) > 1:
        answer.insert(0, verdicts.headline(order, benchmark.differences, level))
    cells = interval_columns(ranked[["iqm", "low", "high"]].to_numpy())
    table = Table(
        "The middle half of each agent's runs, over all envs",
        ["Agent", "Interquartile mean", f"{percent(level)} interval", "Runs"],
        list(zip(order, *cells, map("{:,}".format, ranked["runs"]), strict=True)),
    )
    caption = "An agent whose line lies above another's does better, whatever score is asked for."
    sections = [
        *(
            report.failure_section(each, f" on {env}")
            for env, each in benchmark.comparisons.items()
        ),
        Section("Result", answer, [table], tone="answer"),
        Section(
            "Performance profiles", charts=[profile_curves(benchmark).chart("profiles", caption)]
        ),
        Section("Each env", tables=[_env_table(benchmark, order), _scale_table(benchmark)]),
        verdicts.difference_section(order, benchmark.differences, level, "interquartile mean"),
    ]
    seeds = next(iter(benchmark.comparisons.values())).sweep.seeds
    subtitle = f"{counted(seeds, 'seed')} for each agent on {listed(envs)}."
    return Page(f"{agents} on {counted(len(envs), 'env')}", subtitle, sections, _links(benchmark))


def whole_page(benchmark: BenchmarkFindings) -> Page:
    page = short_page(benchmark)
    return page._replace(sections=[*page.sections, _method(benchmark)])


def _links(benchmark: BenchmarkFindings) -> list[tuple[str, str]]:
    links = [
        (f"{each.folder.name}/{REPORT}", f"the report on {env}, with each agent's settings")
        for env, each in benchmark.comparisons.items()
    ]
    return [
        *links,
        *((f"{name}.csv", what) for name, what in TABLES.items()),
        (FIGURES, "the chart"),
    ]


def profile_curves(benchmark: BenchmarkFindings) -> Curves:
    lines = [
        plot.Line(label, *rows[["threshold", "share", "low", "high"]].to_numpy().T)
        for label, rows in benchmark.profiles.groupby("algo", sort=False)
    ]
    return Curves(lines, "Normalized score", "Share of runs that reach it", None, benchmark.level)


def _env_table(benchmark: BenchmarkFindings, order: list[str]) -> Table:
    means = benchmark.scores.groupby(["env", "algo"])["score"].mean()
    rows = [
        (label, *(number_text(means[env, label], 3) for env in benchmark.comparisons))
        for label in order
    ]
    if len(benchmark.comparisons) <= len(order):
        return Table("Mean score", ["Agent", *benchmark.comparisons], rows)
    header, *rows = zip(["Env", *benchmark.comparisons], *rows, strict=True)
    return Table("Mean score", header, rows)


def _scale_table(benchmark: BenchmarkFindings) -> Table:
    rows = [
        (env, *(f"{number_text(float(np.mean(value)))}, {name}" for value, name in anchors))
        for env, anchors in benchmark.anchors.items()
    ]
    return Table("The scale of each env", ["Env", "A score of 0", "A score of 1"], rows)


def _method(benchmark: BenchmarkFindings) -> Section:
    text = (
        "Each run's final figure is put on a straight scale from 0 to 1, as above. A policy that "
        "may never finish gets 0, or the env's lowest other score if that is less. Intervals come "
        "from a bootstrap that draws runs again within each env (Agarwal et al., 2021), with its "
        "percentiles widened for few runs. They say nothing of other envs than these."
    )
    return Section("Method", [text], listings=[("To make this again", benchmark.repeat)])
