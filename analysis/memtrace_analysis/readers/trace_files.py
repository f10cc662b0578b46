"""Read one trace file: every whole, intact batch, and a report of what was not."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from memtrace_analysis.errors import MemtraceError
from torch_memtrace import schema

# A running process's files can be in any of these states without being damaged.
CUT, EMPTY, VANISHED = UNFINISHED = ("is cut short", "is empty", "has vanished")
DAMAGED, UNREADABLE = "is damaged", "cannot be read"

_ARROW_ERRORS = (pa.ArrowException, OSError, ValueError, MemoryError, OverflowError, KeyError, TypeError)
_GROUP_ROWS = 32_768  # small batches are verified and handed on together, which is many times faster
_GROUP_BYTES = 512 << 10
_SMALL_BATCH = 4096


@dataclass(frozen=True)
class TraceFile:
    """A file as it was when listed. Only `size` bytes are read, so a growing file gives steady answers."""

    path: Path
    table: str
    number: int
    size: int
    modified_ns: int


Report = Callable[[TraceFile, str], None]


def list_files(directory: Path) -> dict[str, list[TraceFile]]:
    """The trace files in `directory`, by table and in order. Anything else there is ignored."""
    files: dict[str, list[TraceFile]] = {}
    for entry in entries(directory):
        match = schema.FILE_NAME.fullmatch(entry.name)
        try:
            if match and match["table"] in schema.TABLES and entry.is_file():
                status = entry.stat()
                file = TraceFile(Path(entry), match["table"], int(match["number"]), status.st_size, status.st_mtime_ns)
                files.setdefault(file.table, []).append(file)
        except OSError:  # the size cap has just removed it
            continue
    return {table: sorted(files[table], key=lambda file: file.number) for table in sorted(files)}


def entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as found:
            return list(found)
    except OSError:
        return []


def layout_of(table: str) -> pa.Schema:
    """The columns that readers give for `table`."""
    stored = schema.TABLES[table]
    return schema.EVENTS if stored is schema.STORED_EVENTS else stored


def read_table(file: TraceFile, report: Report | None = None) -> pa.Table:
    return pa.Table.from_batches(list(read_batches(file, report)), layout_of(file.table))


def read_batches(file: TraceFile, report: Report | None = None) -> Iterator[pa.RecordBatch]:
    """The verified rows of `file`, with events decoded."""
    content = _content(file, report or _ignore)
    if content is not None:
        yield from _parse(file, content, report or _ignore)


def read_many(files: Sequence[TraceFile], report: Report) -> Iterator[tuple[TraceFile, pa.RecordBatch]]:
    """What `read_batches` gives for files of one table. Small ones are verified together, which is quicker."""
    together: list[TraceFile] = []
    size = 0
    for file in files:
        if together and size + file.size > _GROUP_BYTES:
            yield from _read_together(together, report)
            together, size = [], 0
        together.append(file)
        size += file.size
    yield from _read_together(together, report)


def _read_together(files: list[TraceFile], report: Report) -> Iterator[tuple[TraceFile, pa.RecordBatch]]:
    if len(files) > 1:
        layout, stored = layout_of(files[0].table), schema.TABLES[files[0].table]
        contents = [(file, content) for file in files if (content := _content(file, report)) is not None]
        found = [(file, each) for file, content in contents for part in _groups(file, content, report) for each in part]
        if found and all(batch.schema == stored for _, (batch, _) in found) and _intact([each for _, each in found]):
            for file, (batch, _) in found:
                if batch.num_rows:
                    yield file, schema.decode_events(batch) if layout is schema.EVENTS else batch
            return
    yield from ((file, batch) for file in files for batch in read_batches(file, report))


def read_last_row(file: TraceFile) -> dict[str, Any] | None:
    """The last intact row of a file with many small batches, without decoding the earlier ones."""
    content = _content(file, _ignore)
    if content is None:
        return None
    source, ends = pa.BufferReader(content), []
    try:
        for _ in pa.ipc.MessageReader.open_stream(source):
            ends.append(source.tell())
    except _ARROW_ERRORS:
        pass  # the batches before the break are still good
    if len(ends) > 3:
        content = content[: ends[0]] + content[ends[-3] : ends[-1]]
    batches = list(_parse(file, content, _ignore))
    return dict(batches[-1][-1:].to_pylist()[0]) if batches else None


def _ignore(file: TraceFile, problem: str) -> None:
    pass


def _content(file: TraceFile, report: Report) -> bytes | None:
    try:
        with file.path.open("rb") as source:
            content = source.read(file.size)
    except FileNotFoundError:
        report(file, VANISHED)
    except OSError as error:
        report(file, f"{UNREADABLE} ({error.strerror})")
    else:
        if content:
            return content
        report(file, EMPTY)
    return None


def _parse(file: TraceFile, content: bytes, report: Report) -> Iterator[pa.RecordBatch]:
    layout = layout_of(file.table)
    for group in _groups(file, content, report):
        if _intact(group):
            good = [batch for batch, _ in group]
        else:
            report(file, DAMAGED)
            good = []
            for batch, checksum in group:
                if _intact([(batch, checksum)]):
                    good.append(batch)
                elif layout is schema.EVENTS:
                    break
        if layout is schema.EVENTS:
            good = [schema.decode_events(batch) for batch in good]
        if good:
            rows = _conform(pa.Table.from_batches(good), layout)
            if len(rows) < _SMALL_BATCH * len(good):
                rows = rows.combine_chunks()
            yield from (batch for batch in rows.to_batches() if batch.num_rows)
        if layout is schema.EVENTS and len(good) < len(group):
            return  # later events mean nothing without those before them


def _groups(file: TraceFile, content: bytes, report: Report) -> Iterator[list[tuple[pa.RecordBatch, int]]]:
    """Batches with their declared checksums, up to the first that cannot be parsed."""
    source = pa.BufferReader(content)
    group: list[tuple[pa.RecordBatch, int]] = []
    rows = 0
    try:
        reader = pa.ipc.open_stream(source, options=pa.ipc.IpcReadOptions(use_threads=False))
        if not _readable(file, reader.schema, report):
            return
        for batch, metadata in reader.iter_batches_with_custom_metadata():
            group.append((batch, int(metadata[schema.CHECKSUM_KEY])))
            rows += batch.num_rows
            if rows >= _GROUP_ROWS:
                yield group
                group, rows = [], 0
        if source.tell() < len(content):
            report(file, DAMAGED)
    except _ARROW_ERRORS:
        report(file, CUT if source.tell() >= len(content) else DAMAGED)
    if group:
        yield group


def _readable(file: TraceFile, found: pa.Schema, report: Report) -> bool:
    version = int((found.metadata or {})[schema.VERSION_KEY])
    if version > schema.FORMAT_VERSION:
        raise MemtraceError(
            f"{file.path} is in trace format {version}, and this memtrace reads up to format {schema.FORMAT_VERSION}. "
            "Upgrade it: pip install --upgrade torch-memtrace"
        )
    expected = schema.TABLES[file.table]
    if found == expected:
        return True
    types = dict(zip(found.names, found.types, strict=True))
    absent = [name for name in expected.names if name not in types]
    retyped = any(types.get(field.name, field.type) != field.type for field in expected)
    if retyped or len(types) < len(found) or (absent and expected is schema.STORED_EVENTS):
        report(file, DAMAGED)
        return False
    if absent:
        report(file, f"lacks the column {absent[0]}")
    return True


def _intact(group: list[tuple[pa.RecordBatch, int]]) -> bool:
    try:
        rows = pa.Table.from_batches([batch for batch, _ in group])
        rows.validate(full=True)  # summing a column with wild offsets would crash
        return schema.checksum(rows) == sum(checksum for _, checksum in group) % 2**64
    except _ARROW_ERRORS:
        return False


def _conform(rows: pa.Table, layout: pa.Schema) -> pa.Table:
    if rows.schema == layout:
        return rows
    present = set(rows.column_names)
    columns = [rows[field.name] if field.name in present else pa.nulls(len(rows), field.type) for field in layout]
    return pa.Table.from_arrays(columns, schema=layout)
