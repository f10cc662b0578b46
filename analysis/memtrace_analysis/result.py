"""What a query returns."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from memtrace_analysis.errors import MemtraceError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow as pa

    from memtrace_analysis.text.sections import Section

Row = dict[str, Any]
_MOST_SHOWN = 60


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

    def _repr_html_(self) -> str:
        from memtrace_analysis.text import html

        return html.for_notebook(*self._shown())

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        from memtrace_analysis.text.sections import as_text

        printer.text(as_text(*self._shown()))

    def _shown(self) -> tuple[list[Section], list[str]]:
        """The sections, and the notes below them."""
        from memtrace_analysis.text.sections import of_rows

        shown = of_rows(self.rows[:_MOST_SHOWN])
        if len(self.rows) > _MOST_SHOWN:
            shown.lines.append(f"{len(self.rows):,} rows, of which these are the first {_MOST_SHOWN}")
        elif not len(self.rows):
            shown.lines.append("0 rows")
        return [shown], self.notes


def _imported(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise MemtraceError(f"{name} is not installed. Run: pip install {name}") from None
