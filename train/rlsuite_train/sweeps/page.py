"""A page of text, tables and charts: as a file, in a notebook and on the terminal."""

import base64
import io
import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib as mpl
from matplotlib.axes import Axes
from rich.console import Console

from gym_rlsuite.plot.style import figure, offscreen
from rlsuite_agents.files.archive import atomic_file
from rlsuite_train.sweeps.folder import FIGURES, REPORT
from rlsuite_train.terminal import LiteralConsole, console, print_table

CHART_WIDTH = 5.2  # inches: two fit a desktop's page, and one is still legible on a phone
_FILE_WIDTH = 200
_FIGURE = re.compile(r"([-\d.,%()± ]|to|of|n/a|no spread|infinity|seeds?)*")


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def numeric_columns(self) -> list[int]:
        """The columns after the first that hold only numbers, and so are aligned right."""
        columns = list(enumerate(zip(*self.rows, strict=True)))[1:]
        return [place for place, cells in columns if all(map(_FIGURE.fullmatch, cells))]


class Chart(NamedTuple):
    name: str  # of its files, so never a user's text
    caption: str
    description: str  # of what it shows, in place of the picture
    draw: Callable[[Axes], object]
    height: float = 3.7


class Section(NamedTuple):
    title: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    tone: str = "plain"  # or "answer", or "warning"
    listings: Sequence[tuple[str, str]] = ()  # captions, and text that keeps its lines
    grids: Sequence[tuple[str, str]] = ()  # the same for maps, whose cells should look square


class Page(NamedTuple):
    title: str
    subtitle: str
    sections: Sequence[Section]
    links: Sequence[tuple[str, str]] = ()  # relative paths, and what is there


def write_page(page: Page, folder: Path) -> None:
    (folder / FIGURES).mkdir(parents=True, exist_ok=True)
    with atomic_file(folder / REPORT) as file:
        file.write(_html("page.html", page, folder / FIGURES).encode())


def notebook_html(page: Page) -> str:
    return _html("cell.html", page, None)


def print_page(page: Page, to: Console = console) -> None:
    """Print the sections that have tables."""
    if not to.is_terminal:  # a file has no edge to fold a table at
        to.width = _FILE_WIDTH
    to.print(page.title, style="bold")
    to.print(page.subtitle, soft_wrap=False)
    sections = [section for section in page.sections if section.tables]
    for table in (table for section in sections for table in section.tables):
        to.print(f"\n{table.title}", style="bold")
        print_table(table.rows, table.header, table.numeric_columns(), to)
    for paragraph in (paragraph for section in sections for paragraph in section.paragraphs):
        to.print(f"\n{textwrap.fill(paragraph, min(to.width, 100), break_on_hyphens=False)}")


def page_text(page: Page) -> str:
    text = io.StringIO()
    plain = LiteralConsole(file=text, force_jupyter=False, force_terminal=False, color_system=None)
    print_page(page, plain)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _html(template: str, page: Page, figures: Path | None) -> str:
    sections = [each for each in page.sections if each.tables or each.charts]
    pictures = {chart.name: _picture(chart, figures) for each in sections for chart in each.charts}
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template(template).render(page=page, sections=sections, pictures=pictures)


def _picture(chart: Chart, folder: Path | None) -> str:
    """The SVG in base 64. It and a PNG are also written to any `folder`."""
    small: Any = {"svg.fonttype": "none"}
    with offscreen(), figure(CHART_WIDTH, chart.height) as fig, mpl.rc_context(small):
        chart.draw(fig.add_subplot())
        if folder:
            with atomic_file(folder / f"{chart.name}.png") as file:
                fig.savefig(file, format="png", dpi=150, pil_kwargs={"compress_level": 2})
            fig.set_layout_engine(None)  # laying out is half the cost of saving
        fig.savefig(vector := io.BytesIO(), format="svg", metadata={"Date": None})
    if folder:
        with atomic_file(folder / f"{chart.name}.svg") as file:
            file.write(vector.getvalue())
    return base64.b64encode(vector.getvalue()).decode()
