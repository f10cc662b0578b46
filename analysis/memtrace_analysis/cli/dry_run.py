"""memtrace dry-run"""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
import signal
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from memtrace_analysis.cli.options import Format, FormatOption
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text import units
from memtrace_simulator import gpus as profiles
from memtrace_simulator.machine import MAX_GPUS

if TYPE_CHECKING:
    from memtrace_analysis.dry_run.answer import Answer

_STATUS = {True: 0, False: 1, None: 3}
_EXAMPLE = "memtrace dry-run --gpu a100-80gb -- python train.py"
_RANGE = re.compile(r"\s*(\d[\d,_]{0,12})\s*(?:\.{2,3}|[-:…–])\s*(\d[\d,_]{0,12})\s*", re.ASCII)
_MEMORY_MIB = range(256, (1 << 22) + 1)


def dry_run(
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...", show_default=False)] = None,
    gpu: Annotated[str | None, typer.Option(metavar="NAME", help="The GPU to simulate, such as a100-80gb.")] = None,
    gpu_memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Its memory as torch sees it, such as 20GiB, or a card's label: 80GB."),
    ] = None,
    gpus: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=MAX_GPUS, help="The machine's GPUs: 1, or with --world-size up to 8."),
    ] = None,
    world_size: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1 << 17, help="Run one rank of N, in one process.")
    ] = None,
    rank: Annotated[int, typer.Option(metavar="R", min=0, help="Which one.")] = 0,
    steps: Annotated[
        int, typer.Option(metavar="N", min=0, help="Stop after N optimizer steps; 0 runs to the end.")
    ] = 3,
    largest: Annotated[
        str | None, typer.Option(metavar="LOW..HIGH", help="Find the largest value of {} in the command that fits.")
    ] = None,
    allow_writes: Annotated[bool, typer.Option("--allow-writes", help="Let the command change your files.")] = False,
    allow_network: Annotated[bool, typer.Option("--allow-network", help="Let it connect to anything.")] = False,
    list_gpus: Annotated[bool, typer.Option("--list-gpus", help="List the GPUs, with their sources.")] = False,
    output: FormatOption = Format.table,
) -> None:
    """Run a command on a simulated GPU, and say whether it fits. Exits with 0 if so, 1 if not, 3 if it cannot tell."""
    if list_gpus:
        _list_gpus(output)
        return
    from memtrace_analysis.dry_run import answer
    from memtrace_analysis.dry_run.request import PLACEHOLDER, Request

    if not command:
        raise MemtraceError(f"Give the command to run, as in: {_EXAMPLE}")
    if rank >= (world_size or 1):
        raise MemtraceError(f"--rank counts from 0, so --rank {rank} needs a --world-size of at least {rank + 1}.")
    if largest is not None and not any(PLACEHOLDER in word for word in command):
        raise MemtraceError("--largest needs {} in the command, where the value goes: -- python train.py --batch {}")
    request = Request(command, _gpu(gpu, gpu_memory), gpus, world_size, rank, steps, allow_writes, allow_network)
    span = None if largest is None else _range(largest)
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the temporary files are removed
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    result = answer.dry_run(request, span)
    _print(result, output)
    raise typer.Exit(_STATUS[result.fits])


def _gpu(name: str | None, memory: str | None) -> profiles.Gpu:
    if name is None:
        raise MemtraceError(
            f"Name the GPU, since its generation decides the kernels: {_EXAMPLE}\n--list-gpus lists them."
        )
    from memtrace_analysis.whatif.capacity import card_memory, profile_of

    found = profile_of(name)
    if memory is None:
        return found
    if (mib := card_memory(units.parse_size(memory))[0] >> 20) not in _MEMORY_MIB:
        raise MemtraceError(f"--gpu-memory {memory} is not between 256MiB and 4TiB. Give its unit, as in 20GiB.")
    return dataclasses.replace(found, memory_mib=mib)


def _range(text: str) -> tuple[int, int]:
    if match := _RANGE.fullmatch(text):
        low, high = (int(re.sub("[,_]", "", end)) for end in match.groups())
        if low <= high:
            return low, high
    raise MemtraceError(f"--largest {text!r} is not a range of whole numbers. Write the lower first, as in 1..256.")


def _list_gpus(output: Format) -> None:
    import pyarrow as pa

    from memtrace_analysis.cli.output import show
    from memtrace_analysis.result import Result

    rows = [
        {
            "gpu": each.id,
            "capability": f"{each.capability / 10:.1f}",
            "multiprocessors": each.multiprocessors,
            "capacity_bytes": each.memory_mib << 20,
            "context_low_bytes": each.context_mib[0] << 20,
            "context_high_bytes": each.context_mib[1] << 20,
            "source": each.source,
        }
        for each in profiles.all_gpus()
    ]
    show(Result(pa.Table.from_pylist(rows), ["These are other people's reports. Drivers and ECC change them."]), output)


def _print(result: Answer, output: Format) -> None:
    from memtrace_analysis.cli.diagnose import print_finding
    from memtrace_analysis.cli.output import console, print_document, print_notes, show
    from memtrace_analysis.text.document import Document

    if output is Format.csv:
        print(*map(units.plain, [result.headline, *result.explanation]), sep="\n", file=sys.stderr)
    if output is not Format.table:
        show(result, output)
        return
    print(file=sys.stderr)
    print_document(Document(result.sections(), []))
    if result.trace:
        path = str(result.trace).removeprefix(os.getcwd() + os.sep)
        console().print()
        for finding in result.findings:
            print_finding(finding, [path], explain=False)
        console().print(units.plain(f"For more: memtrace report {shlex.quote(path)}"), soft_wrap=True)
    print_notes(result.notes)
