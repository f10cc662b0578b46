"""memtrace report"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from memtrace_analysis.cli.options import AttemptOption, PackagesOption, SchedulerOption, TraceArgument
from memtrace_analysis.exports.output_files import new_file
from memtrace_analysis.text import units


def report(
    trace: TraceArgument = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path("memtrace-report.html"),
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    attempt: AttemptOption = None,
    scheduler: SchedulerOption = None,
    packages: PackagesOption = None,
) -> None:
    """Write one HTML page that works offline: findings, GPUs, timelines and live allocations."""
    from memtrace_analysis.trace import Trace
    from memtrace_analysis.web.report import render_report

    with (
        Trace(trace, attempt=attempt, scheduler=scheduler, packages=packages or ()) as opened,
        new_file(output, opened._database.run, force=force) as draft,
    ):
        size = draft.write_bytes(render_report(opened._database).encode())
    written = f"Wrote {output} ({units.format_size(size)}). Open it in a browser."
    typer.echo(f"{units.plain(written)}\nIt is not redacted; `memtrace bundle` makes one that is.", err=True)
