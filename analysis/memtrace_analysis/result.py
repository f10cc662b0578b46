"""What a query returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Result:
    """Rows, and notes on whatever was missing from the trace that could change them."""

    rows: pa.Table
    notes: list[str]
