"""The peak of a changed job, beside the recorded one."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, replace

import pyarrow as pa

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions import scope
from memtrace_analysis.questions.answers import whatif_notes
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size
from memtrace_analysis.whatif import settings
from memtrace_analysis.whatif.changes import recompute, sequence
from memtrace_analysis.whatif.predictor import LARGEST_BATCH, Changes, Prediction, Predictor, devices_of

_MAX_DEVICES = 8  # each takes a replay of its own, and ranks are mostly alike
_SMALLEST_GPU = 64 << 20
_MAX_SHARDS = 1 << 20
_SIZES = ("peak_allocated_bytes", "peak_reserved_bytes", "capacity_bytes", "room_bytes")
_ROWS = pa.schema(
    {"process_id": pa.int32(), "host": pa.string(), "rank": pa.int32(), "device": pa.string(), "change": pa.string()}
    | dict.fromkeys(("batch_size", *_SIZES), pa.int64())
    | dict.fromkeys(("fits", "exact", "at_least"), pa.bool_())
)


def answer(inquiry: Inquiry) -> list[Section]:
    changes = changes_in(inquiry.filters)
    devices = _devices(inquiry)
    inquiry.answer_with("whatif", replayed=sorted({device["process_id"] for device in devices}))
    inquiry.sql = f"-- The rows come from a model of the allocator. These are the recorded peaks.\n{inquiry.sql}"
    sections, rows, refusals = [], [], []
    for device in devices:
        predictor = Predictor(inquiry.database, device)
        try:
            settled = with_batch(predictor, changes, inquiry.filters)
            own = list(_rows(predictor, settled))
        except MemtraceError as error:  # a process with only a context on this GPU, say, has no batch there
            refusals.append((device, error))
            continue
        rows += own
        sections.append(_section(predictor, own, "largest_batch" in inquiry.filters))
        inquiry.notes += [*whatif_notes.of_the_trace(predictor), *whatif_notes.of_the_changes(predictor, settled)]
    if refusals and not rows:
        raise refusals[0][1]
    inquiry.notes += [f"{_title(device)} is left out. {error}" for device, error in refusals]
    inquiry.result = pa.Table.from_pylist(rows, _ROWS)
    return sections


def changes_in(filters: Row) -> Changes:
    if len({"batch_size", "batch_factor", "largest_batch"} & filters.keys()) > 1:
        raise MemtraceError("Give only one of --batch-size, --batch-factor and --largest-batch.")
    if {"sequence_length", "sequence_factor"} <= filters.keys():
        raise MemtraceError("Give only one of --sequence-length and --sequence-factor.")
    changes = Changes(**{name: filters.get(name) for name in asdict(Changes())})
    if max(changes.batch_size or 0, changes.recorded_batch_size or 0, changes.sequence_length or 0) > LARGEST_BATCH:
        raise MemtraceError(f"A batch size or a sequence length can be at most {LARGEST_BATCH:,}.")
    if (changes.shard or 0) > _MAX_SHARDS:
        raise MemtraceError(f"The number of shards can be at most {_MAX_SHARDS:,}.")
    if changes.gpu_memory is not None and changes.gpu_memory < _SMALLEST_GPU:
        raise MemtraceError(
            f"No GPU has only {format_size(changes.gpu_memory)}. Give a unit, as in --gpu-memory 40GiB."
        )
    settings.parse(changes.allocator or "")
    return changes


def _devices(inquiry: Inquiry) -> list[Row]:
    everywhere = [device for device in devices_of(inquiry.database) if device["gpu_id"] is not None]
    found = [d for d in scope.selected(inquiry, everywhere) if scope.device_key(d) in inquiry.parameters["device_keys"]]
    if not found:
        lack = "Nothing that was selected allocated" if everywhere else "The trace has no allocation"
        raise MemtraceError(f"{lack} on a GPU, and only the GPU's allocator can be replayed.")
    most = inquiry.filters.get("limit", _MAX_DEVICES)
    if len(found) > most:
        inquiry.note(f"These are the {most} fullest of {len(found):,} GPUs. --rank and --limit choose others.")
    return sorted(found[:most], key=lambda device: (device["process_id"], device["ordinal"]))


def with_batch(predictor: Predictor, changes: Changes, filters: Row) -> Changes:
    if "sequence_factor" in filters:
        length = sequence.recorded_length(predictor.batch(changes.recorded_batch_size)) * filters["sequence_factor"]
        changes = replace(changes, sequence_length=min(max(round(length), 1), LARGEST_BATCH))
    if "largest_batch" in filters:
        return replace(changes, batch_size=max(predictor.largest_batch(changes), 1))
    if "batch_factor" in filters:
        size = round(predictor.batch(changes.recorded_batch_size).size * filters["batch_factor"])
        return replace(changes, batch_size=min(max(size, 1), LARGEST_BATCH))
    return changes


def _rows(predictor: Predictor, changes: Changes) -> Iterator[Row]:
    """The recorded run, each change alone if there are several, and then all of them."""
    size = changes.recorded_batch_size
    with contextlib.suppress(MemtraceError):  # most changes do not need it
        size = size or predictor.batch().size
    yield _row(predictor, "recorded", size, predictor.recorded())
    named = _named(predictor, changes)
    for name in named if len(named) > 1 else ():
        alone = Changes(recorded_batch_size=changes.recorded_batch_size, **{name: getattr(changes, name)})
        yield _row(predictor, named[name], alone.batch_size or size, predictor.predict(alone))
    if named:
        yield _row(predictor, " + ".join(named.values()), changes.batch_size or size, predictor.predict(changes))


def _named(predictor: Predictor, changes: Changes) -> dict[str, str]:
    patterns = recompute.patterns_in(predictor.history, changes.checkpoint) if changes.checkpoint else []
    names = {
        "batch_size": f"batch size {changes.batch_size}",
        "sequence_length": f"sequence length {changes.sequence_length}",
        "checkpoint": f"checkpoint {','.join(patterns)}",
        "optimizer": f"{changes.optimizer} optimizer",
        "shard": f"sharded over {count(changes.shard or 1, 'GPU')}",
        "allocator": changes.allocator or "",
        "gpu_memory": f"{format_size(changes.gpu_memory)} GPU",
    }
    return {name: text for name, text in names.items() if getattr(changes, name)}


def _row(predictor: Predictor, change: str, batch_size: int | None, prediction: Prediction) -> Row:
    fits_unless_failed = None if predictor.is_partial or prediction.usable is None else True
    sizes = prediction.peak_allocated, prediction.peak_reserved, prediction.capacity, prediction.usable
    return {
        **predictor.device,
        **dict(zip(_SIZES, sizes, strict=True)),
        "change": change,
        "batch_size": batch_size,
        "fits": False if prediction.fails else fits_unless_failed,
        "exact": predictor.is_exact,
        "at_least": predictor.is_partial,
    }


def _title(device: Row) -> str:
    return f"{words.capitalised(words.whose([device]))} on {device['device']}"


def _section(predictor: Predictor, rows: list[Row], is_search: bool) -> Section:
    bound = "at least " if predictor.is_partial else ""
    cells: layout.Cells = {
        "change": lambda row: "all of these" if len(rows) > 2 and row is rows[-1] else row["change"],
        "batch": lambda row: f"{row['batch_size']:,}" if row["batch_size"] else "-",
        "peak allocated": lambda row: bound + format_size(row["peak_allocated_bytes"]),
        "peak reserved": lambda row: bound + format_size(row["peak_reserved_bytes"]),
        "available": lambda row: format_size(row["room_bytes"]),
        "fits": lambda row: {True: "yes", False: "no", None: "unknown"}[row["fits"]],
    }
    section = layout.table(_title(predictor.device), rows, cells)
    section.right = set(cells) - {"change", "fits"}
    section.lines += _summary(predictor, rows[0], rows[-1], is_search) if len(rows) > 1 else []
    return section


def _summary(predictor: Predictor, recorded: Row, changed: Row, is_search: bool) -> Iterator[str]:
    if is_search and changed["fits"] is False:
        yield "Not even a batch of 1 fits."
    elif is_search:
        yield f"The largest batch that fits is {'at most ' if predictor.is_partial else ''}{changed['batch_size']:,}."
    moves = [
        f"{format_size(abs(difference))} {'more' if difference > 0 else 'less'} {name}"
        for name in ("allocated", "reserved")
        if (difference := changed[f"peak_{name}_bytes"] - recorded[f"peak_{name}_bytes"])
    ]
    where = "Up to where the trace ends, the" if predictor.is_partial else "The"
    yield f"{where} peak has {words.listed(moves)}." if moves else f"{where} peak stays as it was."
    if changed["fits"] is False and changed["peak_allocated_bytes"] <= (changed["room_bytes"] or 0):
        yield "The tensors alone would fit, but not with the free space that fragmentation leaves between them."
