"""Arguments that several commands take."""

import enum
from pathlib import Path
from typing import Annotated

import typer


class Format(str, enum.Enum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


def _path(text: str) -> Path:
    if not text:  # an unset shell variable must not come to mean the current directory
        raise typer.BadParameter("the path is empty. Name a trace, or leave it out to use the newest run.")
    return Path(text)


_path.__name__ = "path"  # the type's name in --help


TraceArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="TRACE",
        parser=_path,
        help="A run directory, a directory of runs (the newest is used), a bundle, or a PyTorch snapshot or "
        "profiler trace. By default, $TORCH_MEMTRACE_DIR or ./memtrace-runs.",
        show_default=False,
    ),
]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the answer.", case_sensitive=False)]
AttemptOption = Annotated[
    int | None,
    typer.Option("--attempt", metavar="N", min=0, help="Which restart of the job, from 0. By default, the last."),
]
PackagesOption = Annotated[
    list[str] | None,
    typer.Option("--packages", metavar="NAMES", help="Count these installed packages as your code: mylib,other."),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Read the events on this Dask cluster, not on local cores."),
]
