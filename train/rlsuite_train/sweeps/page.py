"""A page of text, tables and charts: as one HTML file, as image files, and on the terminal."""

import base64
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from gym_rlsuite.plot.style import figure
from rlsuite_agents.files.archive import atomic_file
from rlsuite_train.statistics import Interval
from rlsuite_train.sweeps.folder import FIGURES, REPORT
from rlsuite_train.terminal import console, print_table

CHART_WIDTH = 4.8  # inches: two fit a desktop's page, and one is still legible on a phone
_FILE_WIDTH = 200


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


class Chart(NamedTuple):
    name: str  # of its files, so never a user's text
    caption: str
    draw: Callable[[Figure], object]
    height: float = 3.7


class Section(NamedTuple):
    title: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    tone: str = "plain"  # or "answer", or "warning"
    listings: Sequence[tuple[str, str]] = ()  # captions, and text that keeps its lines


class Page(NamedTuple):
    title: str
    subtitle: str
    sections: Sequence[Section]
    links: Sequence[tuple[str, str]] = ()  # relative paths, and what is there


def write_page(page: Page, folder: Path) -> None:
    (folder / FIGURES).mkdir(parents=True, exist_ok=True)
    charts = [chart for section in page.sections for chart in section.charts]
    pictures = {chart.name: _save(chart, folder / FIGURES) for chart in charts}
    source = Path(__file__).with_name("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    with atomic_file(folder / REPORT) as file:
        file.write(template.render(page=page, pictures=pictures).encode())


def print_section(section: Section) -> None:
    if not console.is_terminal:  # a file has no edge to fold a table at
        console.width = _FILE_WIDTH
    for table in section.tables:
        console.print(f"\n{table.title}", style="bold")
        print_table(table.rows, table.header)
    for paragraph in section.paragraphs:
        console.print(f"\n{paragraph}", soft_wrap=False)


def number_text(value: float, decimals: int | None = None) -> str:
    """With four significant digits, unless `decimals` are given."""
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else f"{value}inity"
    if decimals is None:
        return f"{value:z,.{_decimals(value, 4)}f}" if value != round(value) else f"{value:z,.0f}"
    return f"{value:z,.{decimals}f}"


def interval_cells(found: Interval) -> tuple[str, str]:
    """The mean and its bounds, with no more digits than the bounds warrant."""
    if not math.isfinite(reach := (found.high - found.low) / 2):
        return number_text(found.mean), "n/a"
    if reach <= 1e-9 * abs(found.mean):
        return number_text(found.mean), "no spread"
    mean, low, high = (number_text(each, _decimals(reach, 2)) for each in found)
    return mean, f"{low} to {high}"


def interval_text(found: Interval) -> str:
    mean, bounds = interval_cells(found)
    return mean if bounds == "n/a" else f"{mean} ({bounds})"


def _decimals(value: float, digits: int) -> int:
    return min(max(digits - 1 - math.floor(math.log10(abs(value))), 0), 8)


def _save(chart: Chart, folder: Path) -> str:
    """Write the PNG and the SVG, and return the SVG in base 64."""
    vector = folder / f"{chart.name}.svg"
    with figure(CHART_WIDTH, chart.height) as sheet, mpl.rc_context({"svg.fonttype": "none"}):
        chart.draw(sheet)
        with atomic_file(vector.with_suffix(".png")) as file:
            sheet.savefig(file, format="png", dpi=150, pil_kwargs={"compress_level": 2})
        sheet.set_layout_engine(None)  # laying out is half the cost of saving
        with atomic_file(vector) as file:
            sheet.savefig(file, format="svg", metadata={"Date": None})
    return base64.b64encode(vector.read_bytes()).decode()
