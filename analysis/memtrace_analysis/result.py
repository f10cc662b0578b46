"""What a query returns."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text.document import Document
from memtrace_analysis.text.sections import of_rows

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow as pa

Row = dict[str, Any]
_NOTEBOOK_ROWS = 60


@dataclass(frozen=True)
class Result:
    """Rows, and notes on whatever was missing from the trace that could change them."""

    rows: pa.Table
    notes: list[str]

    def to_pandas(self) -> pandas.DataFrame:
        """The rows as a pandas data frame. Columns of whole numbers stay integers, even if they have nulls."""
        library = _imported("pandas")
        return self.rows.to_pandas(types_mapper=lambda kind: library.Int64Dtype() if "int" in str(kind)[:4] else None)

    def to_polars(self) -> polars.DataFrame:
        return _imported("polars").from_arrow(self.rows)

    def to_json(self) -> dict[str, Any]:
        return {"rows": self.rows.to_pylist(), "notes": self.notes}

    def document(self, max_rows: int = _NOTEBOOK_ROWS) -> Document:
        table = of_rows(self.rows[:max_rows])
        if len(self.rows) > max_rows:
            table.lines.append(f"These are the first {max_rows:,} of {len(self.rows):,} rows. The CSV has them all.")
        elif not len(self.rows):
            table.lines.append("No rows.")
        return Document([table], self.notes)

    def _repr_html_(self) -> str:
        return self.document()._repr_html_()

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self.document()))


def _imported(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise MemtraceError(f"{name} is not installed. Run: pip install {name}") from None
