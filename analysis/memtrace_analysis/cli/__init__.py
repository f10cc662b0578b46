"""The memtrace command. Each subcommand is the function NAME in cli/NAME.py."""

from __future__ import annotations

import atexit
import functools
import gc
import importlib
import os
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any, NoReturn

import typer

from memtrace_analysis.cli import standard_streams
from memtrace_analysis.errors import MemtraceError, is_out_of_memory
from memtrace_analysis.readers import address_space
from memtrace_analysis.readers.quick_start import block_numpy_and_pandas
from memtrace_analysis.text.units import plain
from torch_memtrace import __version__

COMMANDS = (
    "query", "diagnose", "top", "dry-run", "whatif", "sql", "diff", "check", "report", "serve", "bundle", "export",
    "runs", "doctor",
)  # fmt: skip
_QUICK_COMMANDS = ("query", "diagnose", "top", "whatif", "sql", "diff", "check", "runs")
_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # imports create many objects, and no garbage
_BAD_INPUT, _INTERNAL_ERROR, _INTERRUPTED = 2, 3, 130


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
        print("memtrace:", error, file=sys.stderr)
        sys.exit(_BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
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
        app.command(name, context_settings={"allow_interspersed_args": name != "dry-run"})(_with_exit_status(command))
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


def _with_exit_status(command: Callable[..., Any]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        try:
            command(*arguments, **options)
        except MemtraceError as error:
            _fail(_BAD_INPUT, str(error))
        except OSError as error:
            _fail(_BAD_INPUT, f"{error.filename or 'Cannot continue'}: {error.strerror or error}")
        except (KeyboardInterrupt, Exception) as error:
            if isinstance(error, KeyboardInterrupt) or isinstance(error.__cause__, KeyboardInterrupt):
                raise typer.Exit(_INTERRUPTED) from None
            if is_out_of_memory(error):
                _fail(_BAD_INPUT, address_space.out_of_memory_message())
            if isinstance(error, typer.Exit | typer.Abort) or hasattr(error, "format_message") or sys.flags.dev_mode:
                raise
            _fail(
                _INTERNAL_ERROR,
                f"internal error: {type(error).__name__}: {error}\n"
                "This is a bug in memtrace. For a traceback to report, run the same command with PYTHONDEVMODE=1.",
            )

    return run


def _fail(status: int, message: str) -> NoReturn:
    print("memtrace:", "\n".join(map(plain, message.split("\n"))), file=sys.stderr)
    raise typer.Exit(status)
