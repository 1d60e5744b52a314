"""What `compare` returns: its tables, which also show themselves."""

from matplotlib.axes import Axes

from rlsuite_train.sweeps import charts, report
from rlsuite_train.sweeps.findings import Findings
from rlsuite_train.sweeps.page import Page, notebook_html, page_text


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
