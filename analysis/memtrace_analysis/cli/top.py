from __future__ import annotations

import contextlib
import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memtrace_analysis.cli import options
from memtrace_analysis.cli.options import Format
from memtrace_analysis.cli.output import console, print_notes, show
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text import units

if TYPE_CHECKING:
    from memtrace_analysis.live.frame import Frame


def top(
    trace: options.TraceArgument = None,
    once: Annotated[bool, typer.Option("--once", help="Print one frame, and exit.")] = False,
    output: options.FormatOption = Format.table,
    attempt: options.AttemptOption = None,
) -> None:
    """Watch a running job's memory, by rank and GPU. It waits for the job to start, and ends when the job does."""
    from memtrace_analysis.live import cells, watch

    if not once and output in (Format.csv, Format.markdown):
        raise MemtraceError(f"--format {output.value} holds one frame. Add --once, or use --format json to follow.")
    terminal, frame = console(), None
    if once:
        frame = watch.one_frame(trace, attempt)
    elif output is Format.table and terminal.is_terminal and not terminal.is_dumb_terminal:
        frame = watch.in_terminal(terminal, trace, attempt)
    else:
        with contextlib.closing(watch.frames(trace, attempt)) as frames:
            for frame in frames:
                if output is Format.json:
                    print(json.dumps(_about(frame) | cells.as_result(frame).to_json()))
                elif frame.run.running:
                    _print_frame(frame)
                    terminal.print()
    if frame and output is Format.table:
        _print_frame(frame)
        if not frame.run.running:
            terminal.print("\n".join(["", *map(units.plain, cells.outcome(frame))]), soft_wrap=True)
        print_notes(frame.notes if once else ())
    elif frame and once:
        show(cells.as_result(frame), output, **_about(frame))


def _about(frame: Frame) -> dict[str, Any]:
    from memtrace_analysis.readers.run_summary import exit_state

    return {"path": str(frame.run.path), "exit_state": exit_state(frame.run)}


def _print_frame(frame: Frame) -> None:
    from memtrace_analysis.live.screen import Screen

    terminal = console()
    terminal.print(Screen().draw(frame, terminal.width), soft_wrap=True)
