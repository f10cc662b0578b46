"""memtrace check"""

import dataclasses
from typing import Annotated

import typer

from memtrace_analysis.cli.options import AttemptOption, Format, FormatOption, SchedulerOption, TraceArgument
from memtrace_analysis.errors import MemtraceError

_USUAL_TOLERANCE = "5%"
_STYLES = {"passed": "green", "failed": "bold red", "unknown": "bold yellow"}


def check(
    trace: TraceArgument = None,
    max_peak: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Fail if more than this was ever allocated on a GPU.")
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND", help="Fail on this kind of finding, or this severity (error, warning, info) or worse."
        ),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="TRACE", help="Fail if a rank peaks higher than it did in this trace.")
    ] = None,
    tolerance: Annotated[
        str | None,
        typer.Option(
            metavar="AMOUNT",
            help=f"How much higher is allowed: {_USUAL_TOLERANCE}, unless you give another percentage or a size.",
        ),
    ] = None,
    device: Annotated[
        list[str] | None,
        typer.Option("--device", metavar="DEVICE", help="Check only this device, such as cuda:0 or cpu."),
    ] = None,
    output: FormatOption = Format.table,
    attempt: AttemptOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Check a run in CI. Exits with 1 if a check fails, or 3 if the trace is incomplete. Default: --fail-on warning."""
    import pyarrow as pa

    from memtrace_analysis.cli.output import console, print_notes, show
    from memtrace_analysis.comparison import checks
    from memtrace_analysis.questions.filters import checked
    from memtrace_analysis.result import Result
    from memtrace_analysis.text.units import parse_size, plain
    from memtrace_analysis.trace import Trace

    if tolerance is not None and baseline is None:
        raise MemtraceError("--tolerance applies to --baseline. Give that too.")
    if device and max_peak is None and baseline is None:
        raise MemtraceError("--device applies to --max-peak and --baseline. Give one of them too.")
    limit = None if max_peak is None else parse_size(max_peak)
    allowed = checks.Tolerance.parse(_USUAL_TOLERANCE if tolerance is None else tolerance)
    wanted = checks.parse_fail_on(fail_on or ["warning"]) if fail_on or (limit is None and baseline is None) else None
    devices = checked({"devices": device}).get("devices", [])

    outcomes = []
    with Trace(trace, attempt=attempt, scheduler=scheduler) as opened:
        database = opened._database
        if limit is not None:
            outcomes += checks.max_peak(database, limit, devices)
        if baseline is not None:
            with Trace(baseline, scheduler=scheduler) as earlier:
                outcomes += checks.baseline(database, earlier._database, allowed, devices)
        if wanted:
            outcomes += checks.fail_on(database, wanted)
        outcomes = checks.fail_if_job_died(database, outcomes)
        notes = database.notes

    status = checks.exit_status(outcomes)
    if output is Format.table:
        terminal = console()
        for outcome in outcomes:
            terminal.print(f"{outcome.result:<8}", style=_STYLES[outcome.result], end="")
            terminal.print(f"--{outcome.check}: {plain(outcome.detail)}", soft_wrap=True)
        if any(o.check == "baseline" and (o.bytes or 0) > (o.limit_bytes or 0) for o in outcomes):
            terminal.print("`memtrace diff BASELINE TRACE` shows what grew.")
        print_notes(notes)
    else:
        rows = pa.Table.from_pylist([dataclasses.asdict(outcome) for outcome in outcomes])
        show(Result(rows, notes), output, result={0: "passed", 1: "failed", 3: "unknown"}[status])
    raise typer.Exit(status)
