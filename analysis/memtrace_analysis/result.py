"""What a query returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

Row = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """Rows, and notes on whatever was missing from the trace that could change them."""

    rows: pa.Table
    notes: list[str]
