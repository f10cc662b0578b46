from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memtrace_analysis import units
from memtrace_analysis.cli.options import Format, FormatOption
from memtrace_analysis.cli.output import show
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.result import Result

if TYPE_CHECKING:
    from memtrace_analysis.readers.runs import Run

_WORST_FIRST = ("running", "exception", "killed", "unknown", "clean")


def runs(
    directory: Annotated[
        Path | None,
        typer.Argument(
            help="A directory of runs. By default, $TORCH_MEMTRACE_DIR or ./memtrace-runs.", show_default=False
        ),
    ] = None,
    output: FormatOption = Format.table,
) -> None:
    """List the recorded runs, newest first."""
    import pyarrow as pa

    from memtrace_analysis.readers.runs import HOW_TO_RECORD, default_path, list_runs

    directory = directory or default_path()
    notes: list[str] = []
    rows = [_describe(run) for run in list_runs(directory, notes.append)]
    if not rows:
        raise MemtraceError(notes[0] if notes else f"There are no runs in {directory}. {HOW_TO_RECORD}")
    if output in (Format.table, Format.markdown):
        rows = [_for_people(row, directory) for row in rows]
    show(Result(pa.Table.from_pylist(rows), list(dict.fromkeys(notes))), output)


def _describe(run: "Run") -> dict[str, Any]:
    started_ns = min(process.started_ns for process in run.processes)
    return {
        "path": units.plain(run.path),
        "label": run.label,
        "script": next(filter(None, (process.text("script") for process in run.processes)), None),
        "started_ns": started_ns,
        "duration_ns": max(process.last_seen_ns for process in run.processes) - started_ns,
        "ranks": run.ranks,
        "missing_ranks": run.missing_ranks,
        "hosts": len({process.host for process in run.processes}),
        "attempts": len(run.attempts),
        "exit_state": min((process.exit_state for process in run.processes), key=_WORST_FIRST.index),
        "disk_bytes": sum(file.size for p in run.processes for files in p.files.values() for file in files),
    }


def _for_people(row: dict[str, Any], directory: Path) -> dict[str, Any]:
    path = Path(row["path"])
    present = len(row["ranks"])
    return {
        "run": path.name if path.parent == directory.absolute() else row["path"],
        "script": row["script"] and Path(row["script"]).name,
        "ranks": f"{present} of {present + len(row['missing_ranks'])}" if row["missing_ranks"] else str(present),
        "took": units.format_duration(row["duration_ns"]),
        "state": row["exit_state"] + (f" ({row['attempts']} attempts)" if row["attempts"] > 1 else ""),
        "size": units.format_size(row["disk_bytes"]),
    }
