import re
from pathlib import Path
from typing import Annotated, Any

import typer

from memtrace_analysis.cli.options import Format, FormatOption
from memtrace_analysis.cli.output import show
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.result import Result
from memtrace_analysis.text import units


def runs(
    directory: Annotated[
        Path | None,
        typer.Argument(
            help="A directory of runs. By default, $TORCH_MEMTRACE_DIR or ./memtrace-runs.", show_default=False
        ),
    ] = None,
    prune: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Delete the oldest runs until the rest take at most SIZE, such as 5GB."),
    ] = None,
    output: FormatOption = Format.table,
) -> None:
    """List the recorded runs, newest first, with each one's peak and how much disk it takes."""
    import pyarrow as pa

    from memtrace_analysis.live.peak import NO_PEAK, highest_peak
    from memtrace_analysis.readers import pruning
    from memtrace_analysis.readers.run_summary import describe_run
    from memtrace_analysis.readers.runs import HOW_TO_RECORD, default_path, list_runs

    if prune is not None and re.fullmatch(r"[\d.\s]*[1-9][\d.\s]*", prune):
        raise MemtraceError(f"--prune {prune} needs a unit. Write a size such as {prune.strip()}GB.")
    most_bytes = None if prune is None else units.parse_size(prune)
    directory = directory or default_path()
    notes: list[str] = []
    found = list_runs(directory, notes.append)
    if not found:
        raise MemtraceError(notes[0] if notes else f"There are no runs in {directory}. {HOW_TO_RECORD}")
    described = [describe_run(run) for run in found]
    deleted = [] if most_bytes is None else list(pruning.prune(directory, found, most_bytes))
    kept = [(run, row) for run, row in zip(found, described, strict=True) if not any(run is gone for gone in deleted)]
    rows = [row | highest_peak(run) for run, row in kept]
    total = sum(row["disk_bytes"] for row in rows)
    summary = f"{units.count(len(rows), 'run')}, {units.format_size(total)} in all."
    if most_bytes is not None:
        freed = units.format_size(sum(run.disk_bytes for run in deleted))
        summary = f"Deleted {units.count(len(deleted), 'run')} ({freed}). Left: {summary}"
        if total > most_bytes:
            notes.append(
                "The remaining runs are still running, or are links to other directories, and were not deleted."
            )
    is_table = output in (Format.table, Format.markdown)
    if is_table:
        rows = [_table_row(row, directory) for row in rows]
    if rows or not is_table:
        paths = [units.plain(run.path) for run in deleted]
        layout = None if rows else pa.Table.from_pylist([described[0] | NO_PEAK]).schema
        show(
            Result(pa.Table.from_pylist(rows, layout), list(dict.fromkeys(notes))),
            output,
            total_bytes=total,
            deleted=paths,
        )
    if is_table:
        print(f"\n{summary}" if rows else summary)


def _peak(row: dict[str, Any]) -> str | None:
    if row["peak_allocated_bytes"] is None:
        return None
    return units.format_size(row["peak_allocated_bytes"]) + (" (CPU)" if row["peak_device"] == "cpu" else "")


def _table_row(row: dict[str, Any], directory: Path) -> dict[str, Any]:
    path = Path(row["path"])
    present = len(row["ranks"])
    return {
        "run": path.name if path.parent == directory.absolute() else row["path"],
        "script": Path(row["script"]).name if row["script"] else None,
        "ranks": f"{present} of {present + len(row['missing_ranks'])}" if row["missing_ranks"] else str(present),
        "took": units.format_duration(row["duration_ns"]),
        "peak": _peak(row),
        "state": row["exit_state"]
        + (f" ({row['attempts']} attempts)" if row["attempts"] > 1 else "")
        + (", simulated" if row["simulated"] else ""),
        "size": units.format_size(row["disk_bytes"]),
    }
