"""Rows as JSON and CSV, and text in Markdown. Whatever text they hold stays text."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from memtrace_analysis.text import units

if TYPE_CHECKING:
    import pyarrow as pa

_MARKUP = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])|(?<=:)(?=//)|(?<=www)(?=\.)")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;", "#": "#&#8203;"}  # no mention, no issue link
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


def to_json(document: Any) -> str:
    """Arrow tables in `document` become lists of objects."""
    return json.dumps(_jsonable(document), indent=2)


def error_document(message: str, suggestions: Sequence[str] = ()) -> dict[str, Any]:
    """An error as the commands and the service give it in JSON."""
    text = "\n".join(map(units.plain, message.split("\n")))
    return {"error": text} | ({"suggestions": list(suggestions)} if suggestions else {})


def to_csv(rows: pa.Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_csv_cell, rows.column_names))
    for batch in rows.to_batches(65_536):
        writer.writerows(zip(*(map(_csv_cell, column.to_pylist()) for column in batch.columns), strict=True))
    return text.getvalue()


def markdown_text(text: object) -> str:
    """One line that renders as it reads, also in a table's cell."""
    escaped = _MARKUP.sub(lambda match: "\\" + match[0], units.plain(text))
    return re.sub("[&<>@#]", lambda match: _ENTITIES[match[0]], escaped)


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
    if isinstance(value, Decimal) and value == int(value):
        return int(value)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if units.is_interval(value):
        return units.format_interval(value)
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if hasattr(value, "to_pylist"):
        return _jsonable(value.to_pylist())
    return value.hex() if isinstance(value, bytes) else str(value)
