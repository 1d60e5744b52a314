"""Telling the env's own code from the libraries under it, and pointing at its lines."""

import ast
import dis
import functools
import itertools
import linecache
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

_LIBRARIES = {
    *sys.stdlib_module_names,
    *("gym_rlsuite", "rlsuite_agents", "gymnasium", "stable_baselines3", "numpy", "scipy", "torch"),
    *("numba", "pandas", "networkx", "pygame", "matplotlib", "PIL", "tqdm", "rich"),
    *("IPython", "ipykernel", "pytest", "_pytest"),
}
_GYMNASIUMS_OWN_ENVS = ("gymnasium.envs.", "gymnasium.wrappers.")
_LOGGING_METHODS = {"write", "writerow", "debug", "info", "warning", "warn", "append"}
_PLAYER = "gym_rlsuite.tabulation.calls"  # through which the env is called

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
    while frame is not None and _module_of(frame) != _PLAYER:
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


def is_called_by_env() -> bool:
    """False also in a library's own business, such as keeping its caches, that the env set off."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (module := _module_of(frame)) != _PLAYER:
        if is_envs_own(module):
            return True
        if (module or "").startswith(("numba", "matplotlib.font_manager", "importlib")):
            break
        frame = frame.f_back
    return False


def is_in_try() -> bool:
    """Whether the env would handle an error that was raised now."""
    return any(_is_handled(frame.f_code, frame.f_lasti) for frame, _ in calling_lines())


@functools.lru_cache(maxsize=4096)
def _is_handled(code: CodeType, offset: int) -> bool:
    names = {each.offset: each.opname for each in dis.get_instructions(code)}
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    return any(
        each.start <= offset < each.end and names.get(each.target + 2) != "WITH_EXCEPT_START"
        for each in entries
    )


class Report(NamedTuple):
    """How a value is reported, if not by a print: under a key of a dict, or added to a log."""

    key: str | None = None
    log: str | None = None  # an expression


def report_of(frame: FrameType) -> Report | None:
    """Whether the value that is being worked out goes straight into `info`, a log or a print."""
    return _report_of(frame.f_code, frame.f_code.co_filename, frame.f_lasti)


@functools.lru_cache(maxsize=1024)
def _report_of(code: CodeType, file: str, offset: int) -> Report | None:
    if not (enclosing := _enclosing(code, file, offset)):
        return None
    statement, *expressions = enclosing
    # A test on the way could turn on a value that neither guess has.
    if any(isinstance(node, ast.Compare | ast.IfExp | ast.BoolOp) for node in expressions):
        return None
    match statement:
        case ast.Expr(ast.Call(ast.Name("print"))):
            return Report()
        case ast.Expr(ast.Call(ast.Attribute(log, method))) if method in _LOGGING_METHODS:
            return Report(log=ast.unparse(log))
        case ast.Assign([ast.Subscript(ast.Name("info"), ast.Constant(str(key)))]):
            return Report(key) if _are_plain(expressions) else None
        case ast.Assign([ast.Name()]) | ast.Return():
            nested = list(itertools.dropwhile(lambda node: type(node) is ast.Tuple, expressions))
            if len(nested) > 1 and (name := _key_of(*nested[:2])) and _are_plain(nested[1:]):
                return Report(name)
    return None


def _enclosing(code: CodeType, file: str, offset: int) -> list[ast.AST]:
    """The statement of an instruction, and the expressions in it down to the instruction's own."""
    line, end_line, column, end_column = next(
        itertools.islice(code.co_positions(), offset // 2, None)
    )
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # the file has been edited since
        return []
    nodes: list[ast.AST] = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.expr | ast.stmt)
        and column is not None
        and (node.lineno, node.col_offset) <= (line, column)
        and (end_line, end_column) <= (node.end_lineno, node.end_col_offset)
    ]
    n_statements = sum(isinstance(node, ast.stmt) for node in nodes)
    return nodes[n_statements - 1 :] if n_statements else []


def _key_of(outer: ast.AST, inner: ast.AST) -> str | None:
    """The name under which `outer`, if it makes a dict, holds `inner`."""
    pairs: Iterable[tuple[Any, ast.AST]] = ()
    if isinstance(outer, ast.Dict):
        pairs = zip([getattr(key, "value", None) for key in outer.keys], outer.values, strict=True)
    elif isinstance(outer, ast.Call) and ast.unparse(outer.func) == "dict":
        pairs = [(each.arg, each.value) for each in outer.keywords]
    return next((key for key, value in pairs if value is inner and isinstance(key, str)), None)


def _are_plain(expressions: Sequence[ast.AST]) -> bool:
    """Whether the last one's value is only converted, or put into tuples, dicts and text."""
    plain = ast.Tuple | ast.Dict | ast.JoinedStr | ast.FormattedValue
    return all(
        isinstance(node, plain)
        or (isinstance(node, ast.Call) and ast.unparse(node.func) in ("int", "float", "round"))
        for node in expressions[:-1]
    )


def _module_of(frame: FrameType) -> str | None:
    return frame.f_globals.get("__name__")
