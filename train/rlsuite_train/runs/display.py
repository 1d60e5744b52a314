"""What `rlsuite train` prints while it runs, and at the end."""

import contextlib
import math
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.live import Live
from rich.progress import Progress as Bar

from rlsuite_train.algorithms import ALGORITHMS
from rlsuite_train.environments import WRAPPERS, argument_names
from rlsuite_train.experiment import Experiment
from rlsuite_train.metrics import RETURN, TRAINING_RETURN, Score
from rlsuite_train.options import pair_options
from rlsuite_train.remarks import discount_text, return_remark, scoring_remarks, success_remark
from rlsuite_train.runs.checkpoints import checkpoint_step
from rlsuite_train.runs.progress import (
    EPISODES,
    ERROR,
    HIGH,
    LOW,
    RESIDUAL,
    SAMPLED,
    STEP,
    TRAINING,
    Row,
    key_of,
)
from rlsuite_train.runs.training import Training
from rlsuite_train.statistics import LEVEL
from rlsuite_train.terminal import console, print_table, progress_bar

_LINES = 5
_LEARNER_COLUMNS = {
    STEP: ("Steps", ","),
    EPISODES: ("Episodes", ","),
    TRAINING: ("Training return", ",.2f"),
}
_PLANNER_COLUMNS = {STEP: ("Sweeps", ","), RESIDUAL: ("Residual", ".2g")}
_FILES = {
    "curve.png": "the learning curve",
    "playback.gif": "the greedy policy at play",
    "values.png": "the learned values",
    "model.zip": "the model",
    "progress.csv": "the curve's numbers",
    "summary.json": "the result, settings and versions",
}


class Display:
    """A line for each fifth of the run, and on a terminal a bar below them."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.is_planner = experiment.algorithm.is_planner
        self.columns = dict(_PLANNER_COLUMNS if self.is_planner else _LEARNER_COLUMNS)
        self.along = EPISODES if experiment.episodes else STEP
        self.total = experiment.episodes or experiment.steps
        self.bar: Bar = progress_bar()
        self.task = self.bar.add_task("", total=None if self.is_planner else self.total)
        self.printed, self.has_warned = 0, False

    @contextlib.contextmanager
    def running(self, training: Training) -> Iterator[None]:
        experiment, done, metric = self.experiment, training.progress.position, training.metric
        training.progress.model, step = training.model, training.model.num_timesteps
        self.printed, resumed = done(), f", from step {step:,}" if step else ""
        name = getattr(experiment.algorithm.maker, "__name__", experiment.algo)
        console.print(
            f"{name} on {experiment.env}, seed {experiment.seed}{resumed}\n", style="bold"
        )
        if training.gamma < 1:
            console.print(f"The env never ends, so returns are discounted by {training.gamma}.\n")
        if key := key_of(metric):
            self.columns[key] = metric.label, ",.2f" if metric == RETURN else ",.4f"
        is_sampled = key and experiment.scorer.task is None
        names = [name for name, _ in self.columns.values()]
        self._print(names, f"  {LEVEL:.0%} interval" if is_sampled else "", "dim")

        def redraw() -> Bar:  # the bar's own thread asks, so training pays nothing for it
            self.bar.update(self.task, completed=done(), description=f"{done():,}")
            return self.bar

        live = Live(console=self.bar.console, get_renderable=redraw, transient=True)
        with contextlib.nullcontext() if self.bar.disable else live:
            yield

    def on_row(self, row: Row, *, is_last: bool = False) -> None:
        is_due = self._part(row[self.along]) > self._part(self.printed)
        if ERROR in row and not (self.has_warned or is_last):
            print(f"Could not score at step {row[STEP]:,}: {row[ERROR]}", file=sys.stderr)
            self.has_warned = True
        if is_due or (is_last and row[self.along] > self.printed):
            forms = self.columns.items()
            cells = [format(row[key], form) if key in row else "" for key, (_, form) in forms]
            self._print(cells, _interval_text(row))
            self.printed = row[self.along]

    def print_result(self, final: Score, summary: dict[str, Any], folder: Path) -> None:
        unit = self.experiment.algorithm.unit
        console.print(f"\n{summary['steps']:,} {unit} in {summary['seconds']:,.2f} s", style="bold")
        print_table(_result_lines(final, summary))
        for remark in scoring_remarks(self.experiment.scorer, [self.experiment.algorithm]):
            console.print(f"\n{remark}", soft_wrap=False)
        console.print(f"\nSaved in {folder}", style="bold")
        print_table([name, what] for name, what in _FILES.items() if (folder / name).exists())

    def _part(self, step: int) -> int:
        return step.bit_length() if self.is_planner else step * _LINES // self.total

    def _print(self, cells: list[str], remark: str = "", style: str = "") -> None:
        widths = [max(len(name) + 2, 13) for name, _ in self.columns.values()]
        self.bar.console.print("".join(map(str.rjust, cells, widths)) + remark, style=style)


def print_how_to_resume(training: Training) -> None:
    experiment, folder, step = training.experiment, training.folder, training.model.num_timesteps
    going_back = f", from step {checkpoint_step(folder):,}" * (checkpoint_step(folder) != step)
    words = ["rlsuite", "train", "--resume", str(folder), *options_to_repeat(experiment)]
    words += ["--algo", experiment.algo] * (experiment.algo not in ALGORITHMS)
    console.print(f"\nStopped at step {step:,}. To finish it{going_back}:")
    console.print(f"  {shlex.join(words)}")


def options_to_repeat(experiment: Experiment, *env_option: str) -> list[str]:
    """The env and wrappers that the user must name again, since a folder imports no code."""
    is_known = bool(argument_names(experiment.env))
    given = {k: each for k, each in experiment.env_args.items() if k == WRAPPERS or not is_known}
    return [*env_option, experiment.env] * (not is_known) + pair_options("--env-arg", given)


def _interval_text(row: Row) -> str:
    if LOW in row:
        return f"  {row[LOW]:,.2f} to {row[HIGH]:,.2f}"
    return f"  {row[SAMPLED]:,} episodes alike" if SAMPLED in row else ""


def _result_lines(final: Score, summary: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    def line(name: str, figure: str, remark: str = "") -> tuple[str, str, str]:
        return name, figure.rjust(10), remark

    if final.returns is not None:
        yield line("Greedy return", f"{final.mean_return:,.4f}", return_remark(summary))
    elif not final.error:
        how = "exact, with no sampling" if math.isfinite(final.mean_return) else "it may never end"
        how = "the mean of all episodes" if final.metric == TRAINING_RETURN else how
        yield line(
            final.metric.label, f"{final.mean_return:,.4f}", how + discount_text(final.gamma)
        )
    if final.optimal_return is not None and final.regret is not None:
        yield line("Optimum", f"{final.optimal_return:,.4f}", "the best that any policy can do")
        share = final.regret / abs(final.optimal_return) if final.optimal_return else math.inf
        remark = f"{share:,.2%} of the optimum" if 0 < share < 1 else ""
        yield line("Regret", f"{final.regret:,.4f}", remark)
    # An env that is solved by a score may have no notion of success.
    if final.success_probability or (
        final.success_probability == 0 and "solved_after" not in summary
    ):
        yield line("Success", f"{final.success_probability:.1%}", success_remark(summary))
    if "solved_after" in summary and summary["episodes"]:
        episodes = summary["solved_after"]
        remark = "not reached in training" if episodes is None else "episodes"
        yield line("Solved after", "-" if episodes is None else f"{episodes:,}", remark)
