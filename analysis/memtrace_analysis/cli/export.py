"""memtrace export"""

from __future__ import annotations

import enum
import importlib
from pathlib import Path
from typing import Annotated

import typer

from memtrace_analysis.cli.options import AttemptOption, SchedulerOption, TraceArgument
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text import units


class Target(str, enum.Enum):
    """Each is a module of memtrace_analysis.exports."""

    perfetto = "perfetto"
    snapshot = "snapshot"
    parquet = "parquet"


_HOW_TO_OPEN = {
    Target.perfetto: "Open it at https://ui.perfetto.dev",
    Target.snapshot: "Open it at https://pytorch.org/memory_viz",
    Target.parquet: "It has a file for each view; `memtrace sql --schema` describes them.",
}


def export(
    to: Annotated[Target, typer.Option(help="The format to write.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A file; for parquet, a directory.")],
    trace: TraceArgument = None,
    rank: Annotated[
        int | None, typer.Option(help="The rank whose snapshot to write.", show_default="highest peak")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    attempt: AttemptOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Write the trace for another tool: Perfetto, PyTorch's snapshot viewer, or any reader of Parquet."""
    from memtrace_analysis.trace import Trace

    if rank is not None and to is not Target.snapshot:
        raise MemtraceError(f"--rank is only for --to snapshot. The {to.value} export holds every rank.")
    write = importlib.import_module(f"memtrace_analysis.exports.{to.value}").export
    with Trace(trace, attempt=attempt, scheduler=scheduler) as opened:
        notes = write(opened._database, output, force=force, **({} if rank is None else {"rank": rank}))
        notes += opened._database.notes
    for line in (f"Wrote {output}. {_HOW_TO_OPEN[to]}", *(f"note: {note}" for note in notes)):
        typer.echo(units.plain(line), err=True)
