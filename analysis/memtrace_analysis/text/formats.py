"""Rows as JSON, CSV and Markdown. Whatever text they hold stays text."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from memtrace_analysis.text import units

if TYPE_CHECKING:
    import pyarrow as pa

_SIZE_COLUMN = re.compile(r'(?!count\().*bytes"?\)*')
_UNIX_TIMES = range(10**17, 2**63)  # from 1973 on; a smaller _ns value is a duration
_MARKUP = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])|(?<=:)(?=//)|(?<=www)(?=\.)")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;", "#": "#&#8203;"}  # no mention, no issue link
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


def to_json(document: Any) -> str:
    """Arrow tables in `document` become lists of objects."""
    return json.dumps(_jsonable(document), indent=2)


def to_csv(rows: pa.Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_csv_cell, rows.column_names))
    for batch in rows.to_batches(65_536):
        writer.writerows(zip(*(map(_csv_cell, column.to_pylist()) for column in batch.columns), strict=True))
    return text.getvalue()


def to_markdown(rows: pa.Table) -> str:
    lines = [
        [markdown_text(name) for name in rows.column_names],
        ["---:" if is_number(field.type) else "---" for field in rows.schema],
        *([markdown_text(cell) for cell in row] for row in cells(rows)),
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def markdown_text(text: object) -> str:
    """One line that renders as it reads, also in a table's cell."""
    escaped = _MARKUP.sub(lambda match: "\\" + match[0], units.plain(text))
    return re.sub("[&<>@#]", lambda match: _ENTITIES[match[0]], escaped)


def cells(rows: pa.Table) -> list[tuple[str, ...]]:
    columns = [
        [cell_text(name, value) for value in column.to_pylist()]
        for name, column in zip(rows.column_names, rows.columns, strict=True)
    ]
    return list(zip(*columns, strict=True))


def cell_text(column: str, value: Any) -> str:
    """A value for people: columns named *bytes are sizes, and those named *_ns are times. NULL is a dash."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float | Decimal) and math.isfinite(value):
        if _SIZE_COLUMN.fullmatch(column):
            return units.format_size(float(value))
        if column.endswith("_ns") and int(value) in _UNIX_TIMES:
            return datetime.fromtimestamp(float(value) / 1e9).strftime("%m-%d %H:%M:%S.%f")[:-3]
        if column.endswith("_ns"):
            return units.format_duration(float(value))
        return f"{value:.6g}" if isinstance(value, float) and abs(value) < 1e5 else str(value)
    if isinstance(value, list) and value and column.endswith(("ranks", "members")) and _all_integers(value):
        return units.format_ranks(value)
    if isinstance(value, list):
        return ", ".join(cell_text(column, item) for item in value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{units.plain(key)}: {cell_text(key, item)}" for key, item in value.items()) + "}"
    return units.plain(value)


def is_number(kind: pa.DataType) -> bool:
    return str(kind).startswith(("int", "uint", "float", "double", "decimal"))


def _all_integers(values: list[Any]) -> bool:
    return all(type(value) is int for value in values)


def _csv_cell(value: Any) -> Any:
    value = _jsonable(value)
    if isinstance(value, list | dict | bool):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    text = "\n".join(map(units.plain, value.split("\n")))
    return f"'{text}" if _FORMULA.match(value) else text  # a spreadsheet would run it


def _jsonable(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        return None if not math.isfinite(value) else int(value) if _is_whole_decimal(value) else float(value)
    if isinstance(value, dict):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if hasattr(value, "to_pylist"):
        return _jsonable(value.to_pylist())
    return value.hex() if isinstance(value, bytes) else str(value)


def _is_whole_decimal(value: float | Decimal) -> bool:
    return isinstance(value, Decimal) and value == int(value)
