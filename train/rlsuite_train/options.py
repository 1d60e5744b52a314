"""The options that several commands share, and how their text becomes values."""

import ast
import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import typer

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_value(text: str) -> Any:
    """A number, true, false, none, a [list] or a {dict}. Anything else stays text."""
    text = text.strip()
    try:
        node = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return text
    value = _value_of(node, text)
    if text.startswith(("[", "(", "{", "'", '"')):
        return value
    # Without brackets or quotes, a comma or a # is more likely part of a file's name.
    parts = value if isinstance(value, list) else [value]
    return text if "#" in text or any(isinstance(part, str) for part in parts) else value


def _value_of(node: ast.expr, text: str) -> Any:
    source = ast.get_source_segment(text, node) or ""
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [_value_of(item, text) for item in items]
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return {str(_value_of(key, text)): _value_of(each, text) for key, each in pairs if key}
        case ast.Constant(str(quoted)):
            return quoted
        case ast.Constant(int() | float()) | ast.UnaryOp(
            ast.USub() | ast.UAdd(), ast.Constant(int() | float())
        ):
            number = ast.literal_eval(node)
            is_count = isinstance(number, float) and "e" in source.lower() and number.is_integer()
            return int(number) if is_count else number
    return _WORDS.get(source.lower(), source)


def split_pair(pair: str, option: str) -> tuple[str, str]:
    key, equals, text = pair.partition("=")
    if not (equals and key.strip()):
        raise ValueError(f"{option} takes KEY=VALUE, not {pair!r}")
    return key.strip(), text


def parse_pairs(pairs: Iterable[str] | None, option: str) -> dict[str, Any]:
    """The values of a repeated KEY=VALUE option. Dotted keys stay whole."""
    split = (split_pair(pair, option) for pair in pairs or ())
    return {key: parse_value(text) for key, text in split}


def option_text(value: Any) -> str:
    """What `parse_value` reads as this value."""
    is_word = isinstance(value, str) and "," not in value and parse_value(value) == value
    return value if is_word else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def pair_options(option: str, values: Mapping[str, Any]) -> list[str]:
    """The inverse of `parse_pairs`."""
    return [word for key in values for word in (option, f"{key}={option_text(values[key])}")]


def count(text: str | int) -> int:
    """A whole number that may be written 5_000 or 5e6, for `typer.Option(parser=count)`."""
    value = parse_value(str(text))
    if type(value) is not int or value < 0:
        raise typer.BadParameter(f"it takes a whole number such as 5000 or 5e6, not {text!r}")
    return value


def count_option(description: str) -> Any:
    return typer.Option(parser=count, metavar="N", help=description)


ENV_HELP = "An id (see `rlsuite envs`), or MODULE:CLASS."
EnvId = Annotated[str, typer.Argument(metavar="ENV", help=ENV_HELP)]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="A setting of the agent, such as gamma=0.95 or policy_kwargs.net_arch=[64,64].",
    ),
]
EnvArgs = Annotated[
    list[str] | None,
    typer.Option(
        "--env-arg", metavar="KEY=VALUE", help="An argument of the env, such as track=mine.txt."
    ),
]
Wrappers = Annotated[
    list[str] | None,
    typer.Option("--wrapper", metavar="MODULE:CLASS", help="Wrap the env in this; repeatable."),
]
Epsilon = Annotated[
    float | None, typer.Option(metavar="X", help="Explore with this constant probability.")
]
Tabulate = Annotated[
    bool, typer.Option("--tabulate", help="Train on the env's exact table, which runs compiled.")
]
TabulateLarge = Annotated[
    bool,
    typer.Option("--tabulate", help="Find the exact table of your env, however long it takes."),
]


def parse_settings(pairs: Iterable[str] | None, epsilon: float | None) -> dict[str, Any]:
    settings = parse_pairs(pairs, "--set")
    if epsilon is not None and "epsilon" in settings:
        raise ValueError("Give --epsilon or --set epsilon, not both")
    return settings if epsilon is None else settings | {"epsilon": epsilon}
