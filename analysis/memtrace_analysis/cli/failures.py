"""Turns what a command raises into a message and an exit status. Under --format json, stdout gets the message too."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import typer
from typer.core import TyperCommand

from memtrace_analysis.errors import MemtraceError, is_out_of_memory
from memtrace_analysis.readers import address_space
from memtrace_analysis.text.formats import error_document

BAD_INPUT, INTERNAL_ERROR, INTERRUPTED = 2, 3, 130


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        as_json = asks_for_json(args)
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            _add_json_to_usage_error(error, as_json)
            raise

    def invoke(self, ctx: Any) -> Any:
        as_json = ctx.params.get("output") == "json" and any("--format" in each.opts for each in self.params)
        try:
            return super().invoke(ctx)
        except (KeyboardInterrupt, Exception) as error:
            if isinstance(error, KeyboardInterrupt) or isinstance(error.__cause__, KeyboardInterrupt):
                raise typer.Exit(INTERRUPTED) from None
            if (message := _cause(error)) is not None:
                report(message, as_json, getattr(error, "suggestions", ()))
                raise typer.Exit(BAD_INPUT) from None
            if isinstance(error, typer.Exit | typer.Abort) or hasattr(error, "format_message") or sys.flags.dev_mode:
                _add_json_to_usage_error(error, as_json)
                raise
            remedy = "This is a bug in memtrace. For a traceback to report, run the same command with PYTHONDEVMODE=1."
            report(f"internal error: {type(error).__name__}: {error}\n{remedy}", as_json)
            raise typer.Exit(INTERNAL_ERROR) from None


def asks_for_json(arguments: Sequence[str]) -> bool:
    """For when they cannot be parsed."""
    ours = "\0".join(["", *takewhile("--".__ne__, arguments), ""])
    return re.search("\0--format[=\0](?i:json)\0", ours) is not None


def report(message: str, as_json: bool, suggestions: Sequence[str] = ()) -> None:
    document = error_document(message, suggestions)
    print("memtrace:", document["error"], file=sys.stderr)
    if as_json:
        print(json.dumps(document))


def _cause(error: Exception) -> str | None:
    """None unless it is something that the user can fix."""
    if isinstance(error, MemtraceError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'Cannot continue'}: {error.strerror or error}"
    return address_space.out_of_memory_message() if is_out_of_memory(error) else None


def _add_json_to_usage_error(error: Exception, as_json: bool) -> None:
    """Typer itself prints it to stderr."""
    if as_json and hasattr(error, "format_message"):
        print(json.dumps({"error": error.format_message()}))
