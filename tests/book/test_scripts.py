import ast
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SCRIPTS = sorted((TESTS.parents[1] / "train" / "examples" / "book").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_is_short_uses_public_names_and_has_a_test(script):
    text = script.read_text("utf-8")
    nodes = list(ast.walk(ast.parse(text)))
    names = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
    names += [node.name for node in nodes if isinstance(node, ast.alias)]
    assert [name for name in names if name.startswith("_")] == []
    assert len(text.splitlines()) <= 60
    chapter = TESTS / f"test_chapter_{script.stem.split('_')[1]}.py"
    assert f'"{script.stem}"' in chapter.read_text("utf-8")
