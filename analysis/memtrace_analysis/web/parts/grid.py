"""Ranks by GPUs, one matrix for each host."""

from __future__ import annotations

from dataclasses import dataclass, field

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row

_MOST_LABELLED = 16  # rows or columns; past that, a cell is a small square


@dataclass
class Matrix:
    host: str | None
    columns: dict[str, int] = field(default_factory=dict)
    rows: dict[int, dict[str, Row]] = field(default_factory=dict)  # cells by process and GPU

    @property
    def strays(self) -> int:
        return sum(cell["stray"] for cells in self.rows.values() for cell in cells.values())


@dataclass(frozen=True)
class Grid:
    matrices: list[Matrix]
    largest_bytes: int
    labelled: bool
    left_out: int  # hosts


def grid(database: Database, most_rows: int) -> Grid | None:
    """None for a single process that used only its own GPUs, since the memory breakdown says everything."""
    cells = database.rows(load("page/grid"))
    used = [cell for cell in cells if cell["process_id"] is not None]
    if len({cell["process_id"] for cell in used}) < 2 and not any(cell["stray"] for cell in used):
        return None
    hosts: dict[str | None, Matrix] = {}
    for cell in sorted(used, key=lambda cell: cell["process_id"]):
        hosts.setdefault(cell["host"], Matrix(cell["host"])).rows.setdefault(cell["process_id"], {})[cell["gpu"]] = cell
    for cell in cells:
        if matrix := hosts.get(cell["host"]):
            matrix.columns.setdefault(cell["gpu"], len(matrix.columns))
    kept, rows = set(), 0
    for matrix in sorted(hosts.values(), key=lambda matrix: -matrix.strays):
        if (rows := rows + len(matrix.rows)) <= most_rows:
            kept.add(matrix.host)
    matrices = [matrix for matrix in hosts.values() if matrix.host in kept]
    labelled = max(rows, *(len(matrix.columns) for matrix in hosts.values())) <= _MOST_LABELLED
    return Grid(matrices, max(cell["bytes"] or 1 for cell in used), labelled, len(hosts) - len(kept))
