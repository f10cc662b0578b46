"""The memtrace command. Each subcommand is the function NAME in cli/NAME.py."""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from memtrace_analysis.cli import failures, standard_streams
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers import address_space
from memtrace_analysis.readers.quick_start import block_numpy_and_pandas
from torch_memtrace import __version__

COMMANDS = (
    "query", "diagnose", "top", "dry-run", "whatif", "sql", "diff", "check", "report", "serve", "bundle", "export",
    "runs", "doctor",
)  # fmt: skip
_QUICK_COMMANDS = ("query", "diagnose", "top", "whatif", "sql", "diff", "check", "runs")
_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # imports create many objects, and no garbage


def main() -> None:
    standard_streams.take_over()
    chosen = [name for name in sys.argv[1:2] if name in COMMANDS]
    if set(chosen) & set(_QUICK_COMMANDS) and not any(word.startswith("--scheduler") for word in sys.argv):
        block_numpy_and_pandas()
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # for typer it would read every package's metadata
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)  # which skips the garbage collections at exit
    try:
        address_space.fit_within_limit()
        build_app(chosen or COMMANDS)(prog_name="memtrace")
    except MemtraceError as error:
        failures.report(str(error), failures.asks_for_json(sys.argv))
        sys.exit(failures.BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(failures.INTERRUPTED)
    finally:
        sys.stdout.flush()


def build_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_memtrace)
    for name in commands:
        function = name.replace("-", "_")
        command = getattr(importlib.import_module(f"{__name__}.{function}"), function)
        # What follows the program of a dry run is that program's.
        app.command(name, cls=failures.Command, context_settings={"allow_interspersed_args": name != "dry-run"})(
            command
        )
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"memtrace {__version__}")
        raise typer.Exit


def _memtrace(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Find which rank, op, device and line holds a PyTorch job's memory.

    Record a job with TORCH_MEMTRACE=1, then run `memtrace diagnose`.
    """
