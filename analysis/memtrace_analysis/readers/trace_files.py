"""Read trace files: give every batch that is complete and passes its checksum, and report the others."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers import format_1
from torch_memtrace import compact_events, schema, serialization

# A running process's files can be in any of these states without being damaged.
CUT, EMPTY, VANISHED = UNFINISHED = ("is cut short", "is empty", "has vanished")
DAMAGED, UNREADABLE = "is damaged", "cannot be read"

_ARROW_ERRORS = (pa.ArrowException, OSError, ValueError, MemoryError, OverflowError, KeyError, TypeError)
_GROUP_ROWS = 32_768  # small batches are verified together, even across files, which is many times faster
_SMALL_BATCH = 4096


@dataclass(frozen=True)
class TraceFile:
    """A file as it was when listed. Only `size` bytes are read, so a growing file always gives the same rows."""

    path: Path
    table: str
    number: int
    size: int
    modified_ns: int


class _Batch(NamedTuple):
    file: TraceFile
    rows: pa.RecordBatch
    is_compact: bool
    has_bad_crc: bool
    declared_sum: int | None  # in format 1, which has no CRC


Report = Callable[[TraceFile, str], None]


def _ignore(file: TraceFile, problem: str) -> None:
    pass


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


def read_table(file: TraceFile, report: Report = _ignore) -> pa.Table:
    return pa.Table.from_batches(list(read_batches(file, report)), layout_of(file.table))


def read_batches(file: TraceFile, report: Report = _ignore) -> Iterator[pa.RecordBatch]:
    """The verified rows of `file`, with events decoded."""
    return (rows for _, rows in read_many([file], report))


def read_many(files: Iterable[TraceFile], report: Report) -> Iterator[tuple[TraceFile, pa.RecordBatch]]:
    """The same for several files of one table, with the file that each batch comes from."""
    return _verify((batch for file in files for batch in _parse(file, _content(file, report), report)), report)


def read_compact(file: TraceFile, report: Report) -> pa.Table | None:
    """The verified rows of an event file, not decoded. None if it has none in the compact layout."""
    batches = _intact_batches(_parse(file, _content(file, report), report), report)
    if (first := next(batches, None)) is None or not first.is_compact:
        return None
    rows = pa.Table.from_batches([first.rows, *(batch.rows for batch in batches)])
    return pa.table(rows.select(compact_events.COMPACT_EVENTS.names).columns, schema=compact_events.COMPACT_EVENTS)


def read_last_row(file: TraceFile) -> dict[str, Any] | None:
    """The last intact row of a file with many small batches, without decoding the earlier ones."""
    content = _content(file, _ignore)
    source, ends = pa.BufferReader(content), []
    try:
        for _ in pa.ipc.MessageReader.open_stream(source):
            ends.append(source.tell())
    except _ARROW_ERRORS:
        pass  # the batches before the error are still good
    if len(ends) > 4:
        content = content[: ends[1]] + content[ends[-3] : ends[-1]]  # the first batch's CRC covers the schema
    batches = [rows for _, rows in _verify(_parse(file, content, _ignore), _ignore)]
    return dict(batches[-1][-1:].to_pylist()[0]) if batches else None


def _content(file: TraceFile, report: Report) -> bytes:
    try:
        with file.path.open("rb") as source:
            content = source.read(file.size)
    except OSError as error:
        report(file, VANISHED if isinstance(error, FileNotFoundError) else f"{UNREADABLE} ({error.strerror})")
        return b""
    if not content:
        report(file, EMPTY)
    return content


def _parse(file: TraceFile, content: bytes, report: Report) -> Iterator[_Batch]:
    """The batches in `content`, up to the first that cannot be parsed."""
    source = pa.BufferReader(content)
    try:
        reader = pa.ipc.open_stream(source, options=pa.ipc.IpcReadOptions(use_threads=False))
        if not _readable(file, reader.schema, report):
            return
        is_compact, has_crc, start = _is_compact(file, reader.schema), _version(reader.schema) > 1, 0
        for rows, metadata in reader.iter_batches_with_custom_metadata():
            if has_crc:
                yield _Batch(
                    file, rows, is_compact, not serialization.is_intact(content, start, start := source.tell()), None
                )
            else:
                yield _Batch(file, rows, is_compact, False, int(metadata[format_1.CHECKSUM_KEY]))
        if source.tell() < len(content):
            report(file, DAMAGED)
    except _ARROW_ERRORS:
        if content:  # a file with none has already been reported
            report(file, CUT if source.tell() >= len(content) else DAMAGED)


def _verify(batches: Iterable[_Batch], report: Report) -> Iterator[tuple[TraceFile, pa.RecordBatch]]:
    by_file = itertools.groupby(_intact_batches(batches, report), key=lambda batch: (batch.file, batch.is_compact))
    for (file, is_compact), stored in by_file:
        layout = layout_of(file.table)
        if is_compact:
            try:
                decoded = compact_events.decode(pa.Table.from_batches(batch.rows for batch in stored))
                yield from ((file, rows) for rows in decoded)
            except _ARROW_ERRORS:
                report(file, DAMAGED)
        else:
            for group in _in_groups(stored):
                good = [schema.decode_events(batch.rows) if layout is schema.EVENTS else batch.rows for batch in group]
                rows = _conform(pa.Table.from_batches(good), layout)
                if len(rows) < _SMALL_BATCH * len(good):
                    rows = rows.combine_chunks()
                yield from ((file, batch) for batch in rows.to_batches() if batch.num_rows)


def _intact_batches(batches: Iterable[_Batch], report: Report) -> Iterator[_Batch]:
    broken = None  # the last event file with a bad batch. Its later events mean nothing without the earlier ones
    for group in _in_groups(batches):
        all_intact = _intact(group)
        for batch in group:
            if batch.file is broken:
                continue
            if all_intact or _intact([batch]):
                yield batch
            else:
                report(batch.file, DAMAGED)
                broken = batch.file if layout_of(batch.file.table) is schema.EVENTS else None


def _in_groups(batches: Iterable[_Batch]) -> Iterator[list[_Batch]]:
    group, rows = [], 0
    for batch in batches:
        group.append(batch)
        rows += batch.rows.num_rows
        if rows >= _GROUP_ROWS:
            yield group
            group, rows = [], 0
    if group:
        yield group


def _version(found: pa.Schema) -> int:
    return int((found.metadata or {})[schema.VERSION_KEY])


def _is_compact(file: TraceFile, found: pa.Schema) -> bool:
    return file.table == "events" and "patterns" in found.names


def _readable(file: TraceFile, found: pa.Schema, report: Report) -> bool:
    if (version := _version(found)) > schema.FORMAT_VERSION:
        raise MemtraceError(
            f"{file.path} is in trace format {version}, and this memtrace reads up to format {schema.FORMAT_VERSION}. "
            "Upgrade it: pip install --upgrade torch-memtrace"
        )
    expected = compact_events.COMPACT_EVENTS if _is_compact(file, found) else schema.TABLES[file.table]
    if found == expected:
        return True
    types = dict(zip(found.names, found.types, strict=True))
    absent = [name for name in expected.names if name not in types]
    retyped = any(types.get(field.name, field.type) != field.type for field in expected)
    if retyped or len(types) < len(found) or (absent and layout_of(file.table) is schema.EVENTS):
        report(file, DAMAGED)
        return False
    if absent:
        report(file, f"lacks the column {absent[0]}")
    return True


def _intact(group: list[_Batch]) -> bool:
    try:
        rows = pa.Table.from_batches([batch.rows for batch in group])
        rows.validate(full=True)  # reading a column with invalid offsets would crash
        if sums := [batch.declared_sum for batch in group if batch.declared_sum is not None]:
            return len(sums) == len(group) and format_1.checksum(rows) == sum(sums) % 2**64
        return not any(batch.has_bad_crc for batch in group)
    except _ARROW_ERRORS:
        return False


def _conform(rows: pa.Table, layout: pa.Schema) -> pa.Table:
    """Drop the columns that only a newer recorder writes, and fill in those that an older one did not write."""
    if rows.schema == layout:
        return rows
    return pa.concat_tables([layout.empty_table(), rows], promote_options="default").select(layout.names)
