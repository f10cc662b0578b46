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
    output: FormatOption = Format.table,
) -> None:
    """List the recorded runs, newest first."""
    import pyarrow as pa

    from memtrace_analysis.readers.run_summary import describe_run
    from memtrace_analysis.readers.runs import HOW_TO_RECORD, default_path, list_runs

    directory = directory or default_path()
    notes: list[str] = []
    rows = [describe_run(run) for run in list_runs(directory, notes.append)]
    if not rows:
        raise MemtraceError(notes[0] if notes else f"There are no runs in {directory}. {HOW_TO_RECORD}")
    if output in (Format.table, Format.markdown):
        rows = [_for_people(row, directory) for row in rows]
    show(Result(pa.Table.from_pylist(rows), list(dict.fromkeys(notes))), output)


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
