"""Write valid trace files, for importers, bundles and tests."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from torch_memtrace import schema, serialization

_BATCH_ROWS = 65_536


def write_table(directory: Path, table: str, rows: Any, number: int = 0) -> Path:
    """Write one file of `table` from an Arrow table, a list of dicts or an iterable of record batches.

    Event rows are given decoded, as schema.EVENTS, with their checkpoint first.
    """
    stored = schema.TABLES[table]
    if stored is schema.STORED_EVENTS:
        batches: Iterable[pa.RecordBatch] = map(schema.encode_events, _event_batches(rows))
    else:
        batches = _batches(rows, stored)
    return write_stored(directory, table, batches, number)


def write_stored(directory: Path, table: str, batches: Iterable[pa.RecordBatch], number: int) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / schema.file_name(table, number)
    with path.open("wb") as sink:
        for batch in batches:
            sink.write(serialization.serialize(batch, opens_file=not sink.tell()))
        if not sink.tell():
            sink.write(schema.TABLES[table].serialize())
    return path


def write_facts(directory: Path, facts: Mapping[str, Any], ts_ns: int) -> Path:
    rows = [{"ts_ns": ts_ns, "key": key, "value": json.dumps(value)} for key, value in facts.items()]
    return write_table(directory, "facts", rows)


def _batches(rows: Any, layout: pa.Schema, default: int | None = None) -> Iterator[pa.RecordBatch]:
    if isinstance(rows, list) and rows and isinstance(rows[0], Mapping):
        rows = pa.Table.from_pydict({name: [row.get(name, default) for row in rows] for name in layout.names}, layout)
    if isinstance(rows, pa.Table):
        rows = rows.combine_chunks().to_batches(_BATCH_ROWS)
    for batch in rows:
        if batch.num_rows:
            yield batch.select(layout.names).cast(layout).replace_schema_metadata(layout.metadata)


def _event_batches(rows: Any) -> Iterator[pa.RecordBatch]:
    """The format keeps a file's checkpoint, however large, in a first batch of its own."""
    import pyarrow.compute as pc

    batches = _batches(rows, schema.EVENTS, default=0)
    checkpoint, rest = [], []
    for batch in batches:
        first_event = pc.index(pc.less(batch["kind"], int(schema.Kind.CHECKPOINT)), True).as_py()
        checkpoint.append(batch if first_event < 0 else batch.slice(0, first_event))
        if first_event >= 0:
            rest.append(batch.slice(first_event))
            break
    opening = pa.Table.from_batches(checkpoint, schema.EVENTS).combine_chunks().to_batches()
    yield from (batch for batch in opening + rest if batch.num_rows)
    yield from batches
