"""What the kinds of finding share during one diagnosis: the trace, its replays, and the notes."""

from collections import defaultdict
from typing import Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.result import Row
from memtrace_analysis.whatif.predictor import Predictor, devices_of


class Context:
    def __init__(self, database: Database) -> None:
        self.database, self.run = database, database.run
        self.notes: list[str] = []
        self.unchecked: dict[str, list[str]] = defaultdict(list)  # by kind; each completes "Not checked, because ..."
        self.broken: list[str] = []  # kinds whose diagnosis raised
        self.savings: dict[tuple[int, str], list[Any]] = {}  # of waste, by process and device
        self._predictors: dict[tuple[object, ...], Predictor] = {}

    def has(self, rows: str) -> bool:
        """Whether `FROM rows` gives any. Asking first avoids computing tables that only one diagnosis needs."""
        return len(self.database.cached_table(f"SELECT 1 FROM {rows} LIMIT 1")) > 0

    def predictor(self, process_id: int, device: str | None, oom_id: int | None = None) -> Predictor | None:
        """With `oom_id`, the history ends at that OOM, though the job may have survived it."""
        for row in devices_of(self.database, oom_id):
            if (row["process_id"], row["device"]) == (process_id, device):
                key = process_id, device, row["failure"]["oom_id"] if row["failure"] else None
                return self._predictors.setdefault(key, Predictor(self.database, row))
        return None

    def predictor_at(self, oom: Row) -> Predictor | None:
        return self.predictor(oom["process_id"], oom["device"], oom["oom_id"])
