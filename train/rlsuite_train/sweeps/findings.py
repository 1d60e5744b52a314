"""A finished sweep: its tables, each agent's best grid point, and who beats whom."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd

from rlsuite_train.episodes import BINS
from rlsuite_train.metrics import TRAINING_RETURN
from rlsuite_train.statistics import LEVEL, Difference, band, difference, interval, rate_interval
from rlsuite_train.sweeps import curves, tables
from rlsuite_train.sweeps.folder import TABLES, next_earlier_folder
from rlsuite_train.sweeps.journal import DATABASE, Journal, opened
from rlsuite_train.sweeps.plan import Sweep, settings_text
from rlsuite_train.sweeps.run import Result

_FINAL_COLUMNS = ("step", "episode", "return", "success", "training_return")
_BINS = attrgetter("bins")


class Findings:
    """Each table is a data frame, read from the sweep's folder when it is first asked for."""

    def __init__(self, sweep: Sweep, folder: Path, level: float = LEVEL, repeat: str = "") -> None:
        self.sweep, self.folder, self.level, self.repeat = sweep, folder, level, repeat
        self.column = sweep.metric.column
        has_choice = len(sweep.arms) > len(sweep.labels)
        held_back = sweep.seeds // 2 if has_choice else 0
        # With a grid, the first half of the seeds picks each best point, and the rest score it.
        self.picking = range(held_back or sweep.seeds) if has_choice else range(0)
        self.scoring = range(held_back, sweep.seeds)
        self._discount = {"scoring_gamma": sweep.gamma} if sweep.gamma < 1 else {}
        self._set_aside_in = next_earlier_folder(folder)

    def journal(self) -> AbstractContextManager[Journal]:
        """Open the database of these runs, even if a later call has moved it to `earlier-N`."""
        has_moved = (self._set_aside_in / DATABASE).exists()
        return opened(self._set_aside_in if has_moved else self.folder)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The greedy policy's return along each run."""
        with self.journal() as journal:
            part, dtype = tables.curves_in(self.sweep, journal)
            return tables.long_frame(self.sweep, journal, part, dtype).assign(**self._discount)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """Training return, length and success, by episode or by bin of episodes."""
        with self.journal() as journal:
            return tables.long_frame(self.sweep, journal, _BINS, BINS)

    @cached_property
    def finals(self) -> pd.DataFrame:
        """A row for each run. A failed run's figures are NaN."""
        always = [self.column if name == "return" else name for name in _FINAL_COLUMNS]
        return self._by_run(lambda result: result.final, always)

    @cached_property
    def times(self) -> pd.DataFrame:
        """Each run's processor time on training. Only this table differs between repeats."""
        return self._by_run(lambda result: {"cpu_seconds": result.seconds}, ("cpu_seconds",))

    @cached_property
    def failures(self) -> pd.DataFrame:
        with self.journal() as journal:
            rows = [
                [*self.sweep.key_cells(number), self.sweep.run_name(number), error]
                for number, error, _ in journal.failures()
            ]
        return pd.DataFrame(rows, columns=[*self.sweep.key_columns, "run", "error"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each agent at its best grid point, on the seeds that had no part in picking it."""
        rows = []
        for label, arm in self.best.items():
            returns = self.scores(label)
            finished = returns[~np.isnan(returns)]
            mean, low, high = interval(finished, self.level)
            rows.append(
                {"algo": label, "grid_point": settings_text(self.sweep.arms[arm].point)}
                | {"seeds": len(finished), "failed": len(returns) - len(finished)}
                | {self.column: mean, "low": low, "high": high}
                | {
                    column: pd.Series(self.scores(label, column)).mean()
                    for column in ("regret", "success")
                    if column in self.finals
                }
                | self._success_bounds(label)
            )
        return pd.DataFrame(rows).assign(**self._discount)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """For each pair of agents, the first's final return minus the second's."""
        pairs, rows = list(itertools.combinations(self.best, 2)), []
        for first, second in pairs:
            found = difference(self.scores(first), self.scores(second), len(pairs), self.level)
            better = {1: first, -1: second}.get(found.sign * self.sweep.metric.sign)
            verdict = _verdict(found, better, len(self.scoring))
            if self.never_finishes(first) and self.never_finishes(second):
                found = found._replace(mean=math.nan, low=math.nan, high=math.nan)
                verdict = f"Neither {self.finishing_verb([first, second])}"
            rows.append([first, second, *found[:4], found.seeds, found.test, better, verdict])
        columns = "first second difference low high p_value seeds test better verdict".split()  # noqa: SIM905
        return pd.DataFrame(rows, columns=columns).assign(**self._discount)

    @cached_property
    def best(self) -> dict[str, int]:
        """Each agent's arm with the fewest failures, and then the highest mean final return."""
        figures = self.by_arm() * self.sweep.metric.sign

        def merit(arm: int) -> tuple[int, int, float]:
            returns = figures[arm, self.picking]
            finite = returns[np.isfinite(returns)]
            mean = finite.mean() if len(finite) else -math.inf
            return -np.isnan(returns).sum(), -np.isneginf(returns).sum(), mean

        return {label: max(self.arms_of(label), key=merit) for label in self.sweep.labels}

    def curves(self, column: str | None = None, *, training: bool = False) -> pd.DataFrame:
        """For each agent and grid point, the `mean` over all seeds along a run, and its bounds.

        :param column: "regret", or one of `runs`; by default the greedy return.
        :param training: take a column of `episodes` instead: return, length, success, or the count
            of episodes or steps so far.
        """
        sweep, parts = self.sweep, []
        for index, arm in enumerate(sweep.arms):
            x, rows = self.curve_of(index, column, training, range(sweep.seeds))
            keys = dict(zip(sweep.key_columns, sweep.key_cells(index * sweep.seeds), strict=True))
            del keys["seed"]
            means = band(rows, self.level)._asdict()
            parts.append(pd.DataFrame(keys | {curves.x_column(arm): x} | means))
        return pd.concat(parts, ignore_index=True)

    def curve_of(
        self, arm: int, column: str | None, training: bool, seeds: range
    ) -> tuple[np.ndarray, np.ndarray]:
        """One arm's steps or episodes, and a row of values for each run. Empty if it has none."""
        if not (results := self.results_of(arm, seeds)):
            return np.zeros(0), np.zeros((1, 0))
        if training or (column is None and self.sweep.metric == TRAINING_RETURN):
            return curves.training_values(self.sweep.arms[arm], results, column or "return")
        return curves.scored_values(
            self.sweep, self.sweep.arms[arm], results, column or self.column
        )

    def optima(self) -> np.ndarray:
        """The optimum for each scoring seed, which may have an env of its own. NaN if unknown."""
        if (column := f"optimal_{self.column}") not in self.finals:
            return np.full(len(self.scoring), np.nan)
        return np.fmax.reduce(self.by_arm(column))[self.scoring]

    def optimum(self) -> float | None:
        known = self.optima()
        return float(known[np.isfinite(known)].mean()) if np.isfinite(known).any() else None

    def arms_of(self, label: str) -> list[int]:
        return [index for index, arm in enumerate(self.sweep.arms) if arm.label == label]

    def by_arm(self, column: str | None = None) -> np.ndarray:
        """A column of `finals` or `times`, with a row for each arm and a column for each seed."""
        table = self.times if column == "cpu_seconds" else self.finals
        return table[column or self.column].to_numpy(float).reshape(-1, self.sweep.seeds)

    def scores(self, label: str, column: str | None = None) -> np.ndarray:
        """An agent's figures at its best grid point, on the scoring seeds."""
        return self.by_arm(column)[self.best[label], self.scoring]

    def endless_seeds(self, label: str) -> int:
        """On how many scoring seeds the greedy policy can go on for ever, at a cost."""
        return int(np.isneginf(self.scores(label)).sum())

    def never_finishes(self, label: str) -> bool:
        return 0 < self.endless_seeds(label) == np.count_nonzero(~np.isnan(self.scores(label)))

    def finishing_verb(self, labels: list[str]) -> str:
        """The verb in "Neither finishes", for agents whose return is minus infinity."""
        succeeds = any((self.scores(label, "success") > 0).any() for label in labels)
        return "is sure to finish" if succeeds else "finishes"

    def results(self, label: str) -> list[Result]:
        """The runs behind `scores`."""
        return self.results_of(self.best[label], self.scoring)

    def results_of(self, arm: int, seeds: range) -> list[Result]:
        with self.journal() as journal:
            return list(journal.results(self.sweep.numbers(arm)[seeds.start :]))

    def write_tables(self) -> None:
        with self.journal() as journal:
            part, dtype = tables.curves_in(self.sweep, journal)
            tables.write_long(
                self.folder / "runs.csv", self.sweep, journal, part, dtype, **self._discount
            )
            tables.write_long(self.folder / "episodes.csv", self.sweep, journal, _BINS, BINS)
        for name in TABLES:
            tables.write_frame(self.folder / f"{name}.csv", getattr(self, name))

    def _success_bounds(self, label: str) -> dict[str, float]:
        """A sampled success rate's t interval over seeds, or its binomial one where wider."""
        if "success_low" not in self.finals:
            return {}
        rates = self.scores(label, "success")
        if not (is_known := ~np.isnan(rates)).any():
            return {}
        mean, low, high = interval(rates[is_known], self.level)
        counts = np.fmax(self.scores(label, "test_episodes"), 100)  # format 1 played that many
        least = rate_interval(mean, counts[is_known].sum(), self.level)
        low, high = np.clip([np.minimum(low, least.low), np.maximum(high, least.high)], 0, 1)
        return {"success_low": low, "success_high": high}

    def _by_run(
        self, figures_of: Callable[[Result], Mapping[str, float]], always: Sequence[str]
    ) -> pd.DataFrame:
        numbers = range(self.sweep.n_runs)
        columns = {name: np.full(len(numbers), np.nan) for name in always}
        with self.journal() as journal:
            for result in journal.results(numbers):
                for name, figure in figures_of(result).items():
                    if name not in columns:
                        columns[name] = np.full(len(numbers), np.nan)
                    columns[name][result.number] = figure
        cells = [self.sweep.key_cells(number) for number in numbers]
        frame = pd.DataFrame(cells, columns=self.sweep.key_columns).assign(**columns)
        counts = {"step", "episode", "solved_after", "test_episodes", "cut_off"} & set(columns)
        return frame.astype(dict.fromkeys(counts, "Int64"))


def _verdict(found: Difference, better: str | None, planned_seeds: int) -> str:
    if found.test == "none":
        return "No verdict: it takes two seeds that both agents finished"
    if better is not None:
        verdict = f"{better} is better"
    else:
        verdict = "Equal on every seed" if found.test == "equal" else "Cannot be told apart"
    if found.test == "sign":
        verdict += ", by the sign test"
    if found.seeds < planned_seeds:
        verdict += (
            f", leaving out {planned_seeds - found.seeds} of {planned_seeds} seeds that failed"
        )
    return verdict
