"""Telling the env's own code from the libraries under it, and pointing at its lines."""

import ast
import functools
import itertools
import linecache
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import CodeType, FrameType

_LIBRARIES = {
    *sys.stdlib_module_names,
    *("gym_rlsuite", "rlsuite_agents", "gymnasium", "stable_baselines3", "numpy", "scipy", "torch"),
    *("numba", "pandas", "networkx", "pygame", "matplotlib", "PIL", "tqdm", "rich"),
    *("IPython", "ipykernel", "pytest", "_pytest"),
}
_GYMNASIUMS_OWN_ENVS = ("gymnasium.envs.", "gymnasium.wrappers.")
_REPORTING_CALLS = {"print", "write", "writerow", "debug", "info", "warning", "warn", "append"}

Line = tuple[FrameType, int]


@functools.cache
def is_envs_own(module: str | None) -> bool:
    """Whether code of this module may keep a part of an env's state in its globals."""
    name = module or "__main__"
    is_env = name.startswith(_GYMNASIUMS_OWN_ENVS) and not name.endswith(".registration")
    return is_env or name.partition(".")[0] not in _LIBRARIES


def calling_lines() -> Iterator[Line]:
    """The env's lines that are being run, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _module_of(frame) != "gym_rlsuite.tabulation.calls":
        if is_envs_own(_module_of(frame)):
            yield frame, frame.f_lineno
        frame = frame.f_back


def at_line(lines: Iterable[Line]) -> str:
    """The first of the env's own, as the end of a sentence."""
    for frame, number in lines:
        if is_envs_own(_module_of(frame)):
            file = frame.f_code.co_filename
            text = linecache.getline(file, number).strip()
            return f" ({Path(file).name}, line {number}{f': {text}' if text else ''})"
    return ""


def is_only_reported() -> bool:
    """Whether the value that is being worked out goes straight into `info`, a log or a print."""
    for frame, _ in calling_lines():
        return _is_only_reported(frame.f_code, frame.f_code.co_filename, frame.f_lasti)
    return False


@functools.lru_cache(maxsize=1024)
def _is_only_reported(code: CodeType, file: str, offset: int) -> bool:
    line, end_line, column, end_column = next(
        itertools.islice(code.co_positions(), offset // 2, None)
    )
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # the file has been edited since
        return False
    enclosing = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.expr | ast.stmt)
        and column is not None
        and (node.lineno, node.col_offset) <= (line, column)
        and (end_line, end_column) <= (node.end_lineno, node.end_col_offset)
    ]
    kinds = [isinstance(node, ast.stmt) for node in enclosing]
    if True not in kinds:
        return False
    statement, *expressions = enclosing[kinds.count(True) - 1 :]
    # A test or a look-up on the way could turn on a value that neither guess has.
    if any(isinstance(node, ast.Compare | ast.IfExp | ast.BoolOp) for node in expressions):
        return False
    match statement:
        case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(attr=name))):
            is_report = name in _REPORTING_CALLS
            return is_report and (name != "append" or _are_plain(expressions[1:]))
        case ast.Assign([ast.Subscript(ast.Name("info"))] | [ast.Name("info")]):
            return _are_plain(expressions)
        case ast.Return():
            return ast.Dict in map(type, expressions) and _are_plain(expressions)
    return False


def _are_plain(expressions: Sequence[ast.AST]) -> bool:
    """Whether the last one's value is only put into tuples, dicts and text."""
    plain = ast.Tuple | ast.Dict | ast.JoinedStr | ast.FormattedValue
    return all(
        isinstance(node, plain)
        or (isinstance(node, ast.Call) and ast.unparse(node.func) in ("int", "float", "round"))
        for node in expressions[:-1]
    )


def _module_of(frame: FrameType) -> str | None:
    return frame.f_globals.get("__name__")
