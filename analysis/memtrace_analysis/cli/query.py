"""memtrace query"""

import os
from typing import Annotated, Any

import typer

from memtrace_analysis.cli import options
from memtrace_analysis.cli.options import (
    AttemptOption,
    Format,
    FormatOption,
    PackagesOption,
    SchedulerOption,
    TraceArgument,
)
from memtrace_analysis.errors import MemtraceError


def _flag(name: str, metavar: str | None, text: str, *aliases: str) -> Any:
    return typer.Option(name, *aliases, metavar=metavar, help=text, rich_help_panel="Filters", show_default=False)


One = str | None
Many = list[str] | None


def query(
    context: typer.Context,
    question: Annotated[
        One, typer.Argument(help="English in quotes, or a question's name.", show_default=False)
    ] = None,
    trace: TraceArgument = None,
    list_questions: Annotated[bool, typer.Option("--list", help="List the questions, with examples.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Add the SQL.")] = False,
    output: FormatOption = Format.table,
    attempt: AttemptOption = None,
    scheduler: SchedulerOption = None,
    packages: PackagesOption = None,
    devices: Annotated[Many, _flag("--device", "DEVICE", "cuda:0, cuda, cpu, pinned or a UUID.", "--devices")] = None,
    ranks: Annotated[Many, _flag("--rank", "RANKS", "Such as 3 or 0,4-7.", "--ranks")] = None,
    local_ranks: Annotated[Many, _flag("--local-rank", "RANKS", "Ranks on their node.")] = None,
    nodes: Annotated[Many, _flag("--node", "NODES", "Nodes by number.")] = None,
    hosts: Annotated[Many, _flag("--host", "NAME", "Nodes by name.")] = None,
    pids: Annotated[Many, _flag("--pid", "PID", "Processes by their id.")] = None,
    role: Annotated[One, _flag("--role", "ROLE", "loader_worker.")] = None,
    limit: Annotated[One, _flag("--limit", "N", "How many rows; for top_allocations, on each GPU.")] = None,
    group_by: Annotated[One, _flag("--group-by", "KEY", "Such as site, layer, op, dtype or category.")] = None,
    between: Annotated[One, _flag("--between", "KIND", "What to compare, such as rank, step or module.")] = None,
    phase: Annotated[Many, _flag("--phase", "PHASE", "forward, backward, optimizer or other.")] = None,
    category: Annotated[Many, _flag("--category", "NAME", "Such as activation or optimizer_state.")] = None,
    op: Annotated[Many, _flag("--op", "OP", "Such as aten::linear or all_reduce.")] = None,
    module: Annotated[Many, _flag("--module", "PATH", "A part of a module's path, or its class.")] = None,
    dtype: Annotated[Many, _flag("--dtype", "DTYPE", "Such as float32 or bf16.")] = None,
    last_dimension: Annotated[One, _flag("--last-dimension", "N", "A tensor's last size, or logits.")] = None,
    file: Annotated[Many, _flag("--file", "FILE", "The end of a file's path, or a package/.")] = None,
    line: Annotated[One, _flag("--line", "N", "A source line, with what it calls.")] = None,
    call: Annotated[One, _flag("--call", "NAME", "A function on the stack, such as torch.load.")] = None,
    region: Annotated[Many, _flag("--region", "NAME", "A marked region, or train, eval or checkpoint.")] = None,
    min_bytes: Annotated[One, _flag("--min-bytes", "SIZE", "Such as 500MB or 2GiB.", "--min-size")] = None,
    max_bytes: Annotated[One, _flag("--max-bytes", "SIZE", "Such as 500MB or 2GiB.", "--max-size")] = None,
    requested_bytes: Annotated[One, _flag("--requested-bytes", "SIZE", "The size of a failed request.")] = None,
    steps: Annotated[Many, _flag("--step", "STEPS", "Such as 7 or 3,9. The last is -1.")] = None,
    min_step: Annotated[One, _flag("--min-step", "N", "The first step to look at.")] = None,
    max_step: Annotated[One, _flag("--max-step", "N", "The last step to look at.")] = None,
    born_min_step: Annotated[One, _flag("--born-min-step", "N", "Blocks allocated in or after it.")] = None,
    born_max_step: Annotated[One, _flag("--born-max-step", "N", "Blocks allocated in or before it.")] = None,
    since_seconds: Annotated[One, _flag("--since-seconds", "S", "From the start; if negative, the end.")] = None,
    until_seconds: Annotated[One, _flag("--until-seconds", "S", "From the start; if negative, the end.")] = None,
    at: Annotated[One, _flag("--at", "INSTANT", "peak, end or failure.")] = None,
    after: Annotated[One, _flag("--after", "WHAT", "A phase, a function, or setup.")] = None,
    during: Annotated[One, _flag("--during", "PHASE", "Look at the highest point of a phase.")] = None,
    per: Annotated[One, _flag("--per", "UNIT", "Add bytes for each parameter, sample or token.")] = None,
    stack: Annotated[bool, _flag("--stack", None, "Print each row's whole stack.")] = False,
    freed_in: Annotated[One, _flag("--freed-in", "HOW", "gc: what the cycle collector freed.")] = None,
    exclude_devices: Annotated[Many, _flag("--exclude-device", "DEVICE", "The opposite of --device.")] = None,
    exclude_ranks: Annotated[Many, _flag("--exclude-rank", "RANKS", "The opposite of --rank.")] = None,
    exclude_nodes: Annotated[Many, _flag("--exclude-node", "NODES", "The opposite of --node.")] = None,
    exclude_phase: Annotated[Many, _flag("--exclude-phase", "PHASE", "The opposite of --phase.")] = None,
    exclude_category: Annotated[Many, _flag("--exclude-category", "NAME", "The opposite of --category.")] = None,
    exclude_op: Annotated[Many, _flag("--exclude-op", "OP", "The opposite of --op.")] = None,
    exclude_module: Annotated[Many, _flag("--exclude-module", "PATH", "The opposite of --module.")] = None,
    exclude_dtype: Annotated[Many, _flag("--exclude-dtype", "DTYPE", "The opposite of --dtype.")] = None,
    batch_size: options.BatchSize = None,
    batch_factor: options.BatchFactor = None,
    largest_batch: options.LargestBatch = False,
    recorded_batch_size: options.RecordedBatchSize = None,
    sequence_length: options.SequenceLength = None,
    sequence_factor: options.SequenceFactor = None,
    checkpoint: options.Checkpoint = None,
    optimizer: options.Optimizer = None,
    shard: options.Shard = None,
    allocator: options.AllocatorSettings = None,
    gpu_memory: options.GpuMemory = None,
) -> None:
    """Answer a question about a trace, such as "top allocations on cuda:0"."""
    if list_questions:
        _list(output)
        return
    if question is None or not question.strip() or ("/" in question and os.path.exists(question)):
        raise MemtraceError(
            'Ask a question first, in quotes: memtrace query "top allocations on cuda:0" [TRACE]. '
            "`memtrace query --list` shows them all."
        )
    from memtrace_analysis.cli.output import show_answer
    from memtrace_analysis.questions import parse
    from memtrace_analysis.questions.answering import answer, answer_for_people
    from memtrace_analysis.questions.filters import FILTERS
    from memtrace_analysis.trace import Trace

    filters = {name: context.params[name] for name in FILTERS}
    parse(question, **filters)  # a refusal need not wait for the trace
    ask = answer_for_people if output in (Format.table, Format.markdown) else answer
    with Trace(trace, attempt=attempt, scheduler=scheduler, packages=packages or ()) as opened:
        show_answer(ask(opened._database, question, **filters), output, explain)


def _list(output: Format) -> None:
    import pyarrow as pa

    from memtrace_analysis.cli.output import show
    from memtrace_analysis.questions import CATALOG
    from memtrace_analysis.result import Result

    if output is not Format.table:
        rows = [
            {"name": entry.name, "summary": entry.summary, "examples": "; ".join(entry.examples)}
            for entry in CATALOG.values()
        ]
        show(Result(pa.Table.from_pylist(rows), []), output)
        return
    for entry in CATALOG.values():
        print(f"{entry.name}: {entry.summary}", *(f'    "{example}"' for example in entry.examples), sep="\n")
