"""What `compare` returns for one env or several: tables that also print and draw themselves."""

from collections.abc import Mapping

from matplotlib.axes import Axes

from rlsuite_train.sweeps import benchmark_report, charts, report, tables
from rlsuite_train.sweeps.benchmark import BenchmarkFindings
from rlsuite_train.sweeps.findings import Findings
from rlsuite_train.sweeps.page import Page, notebook_html, page_text, write_page


class Comparison(Findings):
    """The data frames `runs`, `episodes`, `finals`, `summary`, `differences`, `failures`, `times`.

    It prints as its verdict and tables, and a notebook adds the learning curves.
    """

    def draw_curve(
        self,
        ax: Axes | None = None,
        column: str | None = None,
        *,
        training: bool = False,
        whole_grid: bool = False,
    ) -> Axes:
        """Each agent's mean curve with its band. `column` and `training` are as in `curves`.

        :param whole_grid: a line for every grid point, instead of each agent's best.
        """
        return charts.learning_curves(self, column, training, whole_grid).draw(ax)

    def write(self) -> None:
        """The tables and the report, into `folder`."""
        self.write_tables()
        report.write_report(self)

    def page(self) -> Page:
        return report.short_page(self)

    def __repr__(self) -> str:
        return page_text(self.page())

    def _repr_html_(self) -> str:
        return notebook_html(report.short_page(self, has_charts=True))


class Benchmark(BenchmarkFindings):
    """The data frames `scores`, `summary`, `differences`, `profiles`, of normalized scores."""

    comparisons: Mapping[str, Comparison]  # by env

    def draw_curve(self, ax: Axes | None = None) -> Axes:
        """The performance profiles."""
        return benchmark_report.profile_curves(self).draw(ax)

    def write(self) -> None:
        """The tables and the report, into `folder`."""
        assert self.folder is not None
        for name in benchmark_report.TABLES:
            tables.write_frame(self.folder / f"{name}.csv", getattr(self, name))
        write_page(benchmark_report.whole_page(self), self.folder)

    def page(self) -> Page:
        return benchmark_report.short_page(self)

    def __repr__(self) -> str:
        return page_text(self.page())

    def _repr_html_(self) -> str:
        return notebook_html(self.page())
