"""The peak of a changed job, beside the recorded one."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa

from memtrace_analysis.errors import CannotTell, MemtraceError, NotRecorded
from memtrace_analysis.questions import scope
from memtrace_analysis.questions.answers import whatif_notes
from memtrace_analysis.questions.catalog import CHANGES
from memtrace_analysis.questions.filters import FILTERS
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size
from memtrace_analysis.whatif import settings
from memtrace_analysis.whatif.capacity import profile_of
from memtrace_analysis.whatif.changes import Changes, recompute
from memtrace_analysis.whatif.dry_run_command import dry_run_command
from memtrace_analysis.whatif.predictor import LARGEST_BATCH, Prediction, Predictor, devices_of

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
    predictors = [Predictor(inquiry.database, device) for device in devices]
    is_search = "largest_batch" in inquiry.filters
    if is_search:
        changes = replace(changes, batch_size=min(_largest_batches(predictors, changes), default=None))
    for device, predictor in zip(devices, predictors, strict=True):
        try:
            own, notes = _predicted(predictor, changes, inquiry.filters)
        except MemtraceError as error:  # a process with only a context on this GPU, say, has no batch there
            refusals.append((device, error))
            continue
        rows += own
        sections.append(_section(predictor, own, is_search))
        inquiry.notes += notes
    if refusals and not rows:
        device, refusal = refusals[0]
        raise type(refusal)(
            f"{refusal} Or make the change, and run {dry_run_command(inquiry.database.run, device, changes)}."
        )
    inquiry.notes += [f"{_title(device)} is left out. {error}" for device, error in refusals]
    inquiry.result = pa.Table.from_pylist(rows, _ROWS)
    return sections


def _largest_batches(predictors: list[Predictor], changes: Changes) -> Iterator[int]:
    """The job has one batch size, which must fit on every GPU."""
    for predictor in predictors:
        with contextlib.suppress(MemtraceError):  # `_predicted` reports it
            yield max(predictor.largest_batch(changes), 1)


def verdict(rows: list[Row]) -> bool | None:
    """Whether the job fits on every GPU, with all the changes."""
    each = {(row["process_id"], row["device"]): row["fits"] for row in rows}.values()
    return False if False in each else None if None in each else True


def _predicted(predictor: Predictor, changes: Changes, filters: Row) -> tuple[list[Row], list[str]]:
    """The recorded run, each change alone if there are several, and then all of them."""
    size, doubts = changes.recorded_batch_size, []
    size = size or next((loader.size for loader in predictor.loaders), None)
    if filters.keys() & {"batch_size", "batch_factor", "largest_batch"}:
        with contextlib.suppress(CannotTell):  # of several loaders, the one whose batches the model trains on
            size = predictor.batch(changes.recorded_batch_size).size
    rows = [_row(predictor, "recorded", size, predictor.recorded())]
    try:
        changes = with_batch(predictor, changes, filters)
        named = _named(predictor, changes)
    except CannotTell as error:
        named, doubts = {}, [str(error)]
        rows.append(_unknown_row(predictor, changes, ", ".join(FILTERS[n].noun for n in filters if n in CHANGES), None))
    unchanged = Changes(recorded_batch_size=changes.recorded_batch_size)
    tries = [(text, replace(unchanged, **fields)) for text, fields in named.items()] if len(named) > 1 else []
    for text, each in [*tries, (" + ".join(named), changes)] if named else ():
        try:
            prediction = predictor.predict(each)
        except CannotTell as error:
            rows.append(_unknown_row(predictor, each, text, each.batch_size or size))
            doubts.append(str(error))
        else:
            rows.append(_row(predictor, text, each.batch_size or size, prediction))
            doubts += filter(None, [prediction.doubt])
    if "largest_batch" in filters and rows[-1]["peak_allocated_bytes"] is None:
        changes = replace(changes, batch_size=None)  # where the search ended means nothing
        rows[1:] = [{**rows[-1], "change": "largest batch", "batch_size": None}]
    notes = [*whatif_notes.of_the_trace(predictor), *doubts]
    if rows[-1]["peak_allocated_bytes"] is not None:
        notes += whatif_notes.of_the_changes(predictor, changes)
    if rows[-1]["fits"] is None or (rows[-1]["at_least"] and not rows[-1]["fits"]):
        notes.append(whatif_notes.dry_run(predictor, changes, "largest_batch" in filters))
    return rows, notes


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
    if changes.gpu:
        profile_of(changes.gpu)
    return changes


def _devices(inquiry: Inquiry) -> list[Row]:
    everywhere = [device for device in devices_of(inquiry.database) if device["gpu_id"] is not None]
    found = [d for d in scope.selected(inquiry, everywhere) if scope.device_key(d) in inquiry.parameters["device_keys"]]
    if not found:
        lack = "Nothing that was selected allocated" if everywhere else "The trace has no allocation"
        remedy = "" if everywhere else f" A dry run needs no GPU: {dry_run_command(inquiry.database.run)}."
        raise (MemtraceError if everywhere else NotRecorded)(
            f"{lack} on a GPU, and only the GPU's allocator can be replayed.{remedy}"
        )
    most = inquiry.filters.get("limit", _MAX_DEVICES)
    if len(found) > most:
        inquiry.note(f"These are the {most} fullest of {len(found):,} GPUs. --rank and --limit choose others.")
    return sorted(found[:most], key=lambda device: (device["process_id"], device["ordinal"]))


def with_batch(predictor: Predictor, changes: Changes, filters: Row) -> Changes:
    if "sequence_factor" in filters:
        length = predictor.sequence(changes.recorded_batch_size).length * filters["sequence_factor"]
        changes = replace(changes, sequence_length=min(max(round(length), 1), LARGEST_BATCH))
    if "largest_batch" in filters and not changes.batch_size:
        return replace(changes, batch_size=max(predictor.largest_batch(changes), 1))
    if "batch_factor" in filters:
        size = round(predictor.batch(changes.recorded_batch_size).size * filters["batch_factor"])
        return replace(changes, batch_size=min(max(size, 1), LARGEST_BATCH))
    return changes


def _named(predictor: Predictor, changes: Changes) -> dict[str, dict[str, Any]]:
    """Each change's description, and its fields."""
    patterns = recompute.patterns_in(predictor.history, changes.checkpoint) if changes.checkpoint else []
    size = changes.gpu_memory or 0
    memory = format_size(size) if size % 10**9 else f"{size // 10**9} GB"
    card = profile_of(changes.gpu).id if changes.gpu else "GPU"
    names = {
        ("batch_size",): f"batch size {changes.batch_size}",
        ("sequence_length",): f"sequence length {changes.sequence_length}",
        ("checkpoint",): f"checkpoint {','.join(patterns)}",
        ("optimizer",): f"{changes.optimizer} optimizer",
        ("shard",): f"sharded over {count(changes.shard or 1, 'GPU')}",
        ("allocator",): changes.allocator or "",
        ("gpu", "gpu_memory"): f"{memory} {card}" if size else card,
    }
    fields = {text: {name: getattr(changes, name) for name in own} for own, text in names.items()}
    return {text: own for text, own in fields.items() if any(own.values())}


def _row(predictor: Predictor, change: str, batch_size: int | None, prediction: Prediction) -> Row:
    capacity = prediction.capacity
    sizes = prediction.peak_allocated, prediction.peak_reserved, capacity.total, capacity.usable
    return {
        **predictor.device,
        **dict(zip(_SIZES, sizes, strict=True)),
        "change": change,
        "batch_size": batch_size,
        "fits": None if prediction.fits and predictor.is_partial else prediction.fits,
        "exact": predictor.is_exact,
        "at_least": prediction.at_least,
    }


def _unknown_row(predictor: Predictor, changes: Changes, change: str, batch_size: int | None) -> Row:
    row = _row(predictor, change, batch_size, predictor.recorded(changes))
    return {**row, **dict.fromkeys(("peak_allocated_bytes", "peak_reserved_bytes", "fits")), "at_least": False}


def _title(device: Row) -> str:
    return f"{words.capitalised(words.whose([device]))} on {device['device']}"


def _section(predictor: Predictor, rows: list[Row], is_search: bool) -> Section:
    def peak(name: str) -> Callable[[layout.Row], str]:
        return lambda row: "at least " * row["at_least"] + format_size(row[f"peak_{name}_bytes"])

    cells: layout.Cells = {
        "change": lambda row: "all of these" if len(rows) > 2 and row is rows[-1] else row["change"],
        "batch": lambda row: f"{row['batch_size']:,}" if row["batch_size"] else "-",
        "peak allocated": peak("allocated"),
        "peak reserved": peak("reserved"),
        "available": lambda row: format_size(row["room_bytes"]),
        "fits": lambda row: {True: "yes", False: "no", None: "unknown"}[row["fits"]],
    }
    section = layout.table(_title(predictor.device), rows, cells)
    section.right = set(cells) - {"change", "fits"}
    if len(rows) > 1 and rows[-1]["peak_allocated_bytes"] is not None:
        section.lines += _summary(rows[0], rows[-1], is_search)
    return section


def _summary(recorded: Row, changed: Row, is_search: bool) -> Iterator[str]:
    if is_search and changed["fits"] is False:
        yield "Not even a batch of 1 fits."
    elif is_search and changed["fits"]:
        yield f"The largest batch that fits is {changed['batch_size']:,}."
    elif is_search:
        yield f"The largest batch that fits is unknown. It is at most {changed['batch_size']:,}, and may be far lower."
    if changed["at_least"]:
        return
    moves = [
        f"{format_size(abs(difference))} {'more' if difference > 0 else 'less'} {name}"
        for name in ("allocated", "reserved")
        if (difference := changed[f"peak_{name}_bytes"] - recorded[f"peak_{name}_bytes"])
    ]
    yield f"The peak has {words.listed(moves)}." if moves else "The peak stays as it was."
    if changed["fits"] is False and changed["peak_allocated_bytes"] <= (changed["room_bytes"] or 0):
        yield "The tensors alone would fit, but not with the free space that fragmentation leaves between them."
