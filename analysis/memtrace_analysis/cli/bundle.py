"""memtrace bundle"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from memtrace_analysis.cli.options import AttemptOption, SchedulerOption, TraceArgument
from memtrace_analysis.exports.output_files import new_file
from memtrace_analysis.text import units

_ALWAYS_IN = (
    "sizes, times and stacks (file, line, function); names of ops, modules, parameters, regions and process groups; "
    "versions and GPU models"
)
_NEVER_IN = "tensor values, source text, command arguments, RPC payloads"
_CONTENTS = {
    True: (
        f"Contains: {_ALWAYS_IN}; known allocator and NCCL settings; the type of an exception.",
        f"Does not contain: {_NEVER_IN}, other environment variables, the run's label, user names, absolute paths, "
        "or an exception's message except for known phrases of PyTorch. Host names, IP addresses and GPU UUIDs are "
        "replaced by names such as host-0.",
    ),
    False: (
        f"Contains: {_ALWAYS_IN}; and, since it is NOT REDACTED, host and user names, addresses, GPU UUIDs, absolute "
        "paths, the run's label, exception messages, and allocator, NCCL and device variables.",
        f"Does not contain: {_NEVER_IN}, other environment variables.",
    ),
}


def bundle(
    trace: TraceArgument = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The zip to write.")] = Path("memtrace-bundle.zip"),
    max_size: Annotated[
        str, typer.Option(metavar="SIZE", help="The most that the zip may take. GitHub accepts 25MB.")
    ] = "25MB",
    redact: Annotated[bool, typer.Option(help="Remove user and host names, paths and messages.")] = True,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    attempt: AttemptOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Write one redacted zip to attach to a bug report, and print a summary to paste into it."""
    from memtrace_analysis.exports.bundle import write_bundle
    from memtrace_analysis.trace import Trace

    limit = units.parse_size(max_size)
    with Trace(trace, attempt=attempt) as opened, new_file(output, opened._database.run, force=force) as draft:
        written = write_bundle(opened._database.run, draft, max_size=limit, redact=redact, scheduler=scheduler)
    typer.echo(written.summary)
    lines = [f"Wrote {output} ({units.format_size(written.size)}).", *_CONTENTS[redact]]
    if written.left_out:
        lines.append(f"Not everything fits in {max_size}. {' '.join(written.left_out)}")
    typer.echo("\n".join(map(units.plain, lines)), err=True)
