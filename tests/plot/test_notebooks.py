"""The example notebooks run from top to bottom, in this process, and show what they say."""

import ast
import json
import runpy
from pathlib import Path

import pytest
from matplotlib.axes import Axes
from matplotlib.figure import Figure

EXAMPLES = Path(__file__).parents[2] / "train" / "examples"


def run(name, folder):
    """The notebook's variables. The last expression of each cell must be fit to display."""
    shown, lines = [], []
    for cell in json.loads((EXAMPLES / f"{name}.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            *body, last = ast.parse("".join(cell["source"])).body
            ending = "_show({})" if isinstance(last, ast.Expr) else "{}"
            lines += [*map(ast.unparse, body), ending.format(ast.unparse(last))]
    script = folder / "notebook.py"  # a real file, since the compiler reads a rule's source
    script.write_text("\n".join(lines), "utf-8")
    variables = runpy.run_path(str(script), {"_show": shown.append}, "__main__")
    for result in shown:
        if isinstance(result, Axes | Figure):
            assert any(ax.has_data() for ax in result.figure.axes)
        else:
            assert "<table" in result._repr_html_() or "<img" in result._repr_html_()
    return variables


@pytest.mark.parametrize(
    ("name", "least", "most"), [("first_agent", 2, 4), ("own_env_and_rule", 0, 1)]
)
def test_the_agent_ends_with_the_regret_that_the_text_speaks_of(name, least, most, tmp_path):
    found = run(name, tmp_path)
    assert least <= found["exact"].evaluate(found["env"], found["model"]).regret <= most


def test_q_learning_ends_better_and_sarsa_trains_better(tmp_path):
    finals = run("comparing_agents", tmp_path)["comparison"].finals
    best = finals.groupby("algo")[["return", "training_return"]].mean().idxmax()
    assert best.tolist() == ["q-learning", "sarsa"]
