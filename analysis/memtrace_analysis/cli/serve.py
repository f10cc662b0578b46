"""memtrace serve"""

from __future__ import annotations

from typing import Annotated

import typer

from memtrace_analysis.cli.options import AttemptOption, SchedulerOption, TraceArgument
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text import units

_EXPOSED = "Other machines can reach this address, and the traffic is not encrypted. An SSH tunnel is safer."


def serve(
    trace: TraceArgument = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="By default 8321, or another if that is taken.")
    ] = None,
    max_upload: Annotated[str, typer.Option(metavar="SIZE", help="The largest file that can be uploaded.")] = "1GiB",
    sql_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.1, max=86_400, help="How long a SELECT may run.")
    ] = 20,
    attempt: AttemptOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Explore runs in a browser, ask questions, and watch a running job. Also serves a JSON API."""
    from memtrace_analysis.readers.runs import default_path
    from memtrace_analysis.web.service.guard import is_loopback
    from memtrace_analysis.web.service.server import run_service
    from memtrace_analysis.web.service.settings import Settings

    if not host:  # an unset shell variable must not come to mean every address
        raise MemtraceError("--host is empty. Give an address, or leave it out for 127.0.0.1.")
    path = (trace or default_path()).expanduser().absolute()
    settings = Settings(path, host, attempt, scheduler, units.parse_size(max_upload), sql_timeout)

    def announce(url: str) -> None:
        typer.echo(url)
        lines = [f"Serving {path}. Anyone with that URL can read the traces. Press Ctrl+C to stop."]
        typer.echo("\n".join(map(units.plain, lines if is_loopback(host) else [*lines, _EXPOSED])), err=True)

    # The service can be started before the job, or only for uploads.
    is_empty = not any(path.iterdir()) if path.is_dir() else trace is None and not path.exists()
    run_service(settings, port, announce, may_be_empty=is_empty)
