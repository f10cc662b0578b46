"""Arguments that several commands take."""

import enum
from pathlib import Path
from typing import Annotated, Any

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


def _change(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Changes to replay", show_default=False)


BatchSize = Annotated[str | None, _change("--batch-size", "N", "The batch of one forward pass on one GPU.")]
BatchFactor = Annotated[str | None, _change("--batch-factor", "X", "The same, as a multiple of the recorded one.")]
LargestBatch = Annotated[bool, _change("--largest-batch", None, "Search for the largest batch that fits.")]
RecordedBatchSize = Annotated[str | None, _change("--recorded-batch-size", "N", "If the trace does not show it.")]
SequenceLength = Annotated[str | None, _change("--sequence-length", "N", "The tokens in each row of the batch.")]
SequenceFactor = Annotated[str | None, _change("--sequence-factor", "X", "The same, as a multiple.")]
Checkpoint = Annotated[
    list[str] | None, _change("--checkpoint", "PATTERN", "Recompute these modules: 'model.layers.*', a class, or auto.")
]
Optimizer = Annotated[str | None, _change("--optimizer", "KIND", "sgd, fused or 8bit.")]
Shard = Annotated[str | None, _change("--shard", "N", "Shard the model's state over N GPUs, as FSDP2 does.")]
AllocatorSettings = Annotated[str | None, _change("--allocator", "CONF", "A value for PYTORCH_CUDA_ALLOC_CONF.")]
GpuMemory = Annotated[str | None, _change("--gpu-memory", "SIZE", "Another GPU's capacity, such as 40GiB.")]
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
