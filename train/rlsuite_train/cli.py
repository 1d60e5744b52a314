"""The `rlsuite` command. A subcommand is a module in `commands/` and one line here."""

import atexit
import gc
import os
import pkgutil
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

COMMANDS = [
    "envs",
    "solve",
    "train",
    "play",
    "evaluate",
    "compare",
    "reproduce",
    "check",
]


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Bad input ends in one message. Any other error is a bug, and keeps its traceback."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except Exception as error:
            from gymnasium.error import Error

            if not isinstance(error, ValueError | OSError | MemoryError | Error):
                raise
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(1) from None


app = typer.Typer(
    cls=_Commands,
    help="Train reinforcement-learning agents, and see each result beside the exact answer.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"gym-rlsuite {metadata.version('gym-rlsuite')}")
        raise typer.Exit


_VERSION = typer.Option("--version", help="Show the version.", callback=_show_version)


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    pass


for _name in COMMANDS:
    app.command(_name)(pkgutil.resolve_name(f"rlsuite_train.commands.{_name}:{_name}"))


def main(arguments: Sequence[str] | None = None) -> None:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    # Importing torch makes a million lasting objects. Searching them for cycles again and again,
    # and once more at the exit, takes longer than a typical tabular run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(arguments, prog_name="rlsuite")
