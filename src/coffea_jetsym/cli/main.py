"""The entry point: registers the commands, and prints a `JetsymError` as one line without a traceback."""

import atexit
import gc
import pkgutil
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from .. import __version__
from ..errors import JetsymError
from . import commands
from .config import ConfigurableCommand

_FIRST_COMMANDS = ("inspect", "features", "train", "evaluate", "score")  # the rest follow alphabetically


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"jetsym {__version__}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Jet substructure and jet taggers, from ntuples to friend files."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_handle_global_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # plain help appears in half the time, and messages are never re-wrapped
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    module_names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in dict.fromkeys([*_FIRST_COMMANDS, *module_names]):
        app.command(name, cls=ConfigurableCommand)(import_module(f"{commands.__name__}.{name}").run_command)
    return app


def _skip_final_garbage_collection() -> None:
    if "triton" not in sys.modules:  # triton would report each of its frozen objects as a leak
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    # With the default threshold, garbage collection during imports and at exit takes nearly half of a short run.
    gc.set_threshold(50_000)
    atexit.register(_skip_final_garbage_collection)
    # Batch systems stop a job with SIGTERM. Raising SystemExit removes unfinished files and saves the report.
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        build_app()(arguments, prog_name="jetsym")
    except (JetsymError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
