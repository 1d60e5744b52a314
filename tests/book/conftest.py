import ast
from pathlib import Path
from types import SimpleNamespace

import matplotlib as mpl
import pytest
from matplotlib import pyplot

BOOK = Path(__file__).parents[2] / "train" / "examples" / "book"


@pytest.fixture
def figure(tmp_path, monkeypatch):
    """Runs a script with some of its constants replaced, and returns its globals as attributes."""
    monkeypatch.chdir(tmp_path)

    def run(name, **constants):
        path = BOOK / f"{name}.py"
        tree = ast.parse(path.read_text("utf-8"))
        for line in tree.body:
            if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) in constants:
                line.value = ast.Constant(constants.pop(ast.unparse(line.targets[0])))
        assert not constants, f"{name} has no such constants"
        namespace = {"__name__": "__main__", "__file__": str(path)}
        with mpl.rc_context({"backend": "agg", "savefig.dpi": 30}):
            exec(compile(ast.fix_missing_locations(tree), path, "exec"), namespace)
        assert Path(f"{name}.png").exists()
        return SimpleNamespace(**namespace)

    yield run
    pyplot.close("all")
