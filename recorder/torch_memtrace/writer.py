"""The thread that moves rows to disk. It alone touches the trace's files, so a stalled disk stalls nothing else."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from torch_memtrace import columns, notes, schema
from torch_memtrace.columns import Row
from torch_memtrace.messages import say
from torch_memtrace.outbox import Outbox
from torch_memtrace.probe.interface import Batch, Probe
from torch_memtrace.store import Store
from torch_memtrace.threads import start_thread

_WAKE_S = 0.2
_HEARTBEAT_S = 1.0
_RETRY_S = 2.0
_PATIENCE_S = 5.0  # with a writer that makes no progress
_MOST_ROWS_TO_RETRY = 50_000
_ALLOCATION_TABLES = ("events", "peak", "oom", "windows", "site_totals")


class Writer:
    def __init__(
        self,
        probe: Probe,
        outbox: Outbox,
        store: Store,
        on_gpu_event: Callable[[], None],
        on_failure: Callable[[], None],
    ) -> None:
        self.records_allocations = True
        self.has_written = self._has_failed = False
        self._probe, self._outbox, self._store = probe, outbox, store
        self._on_gpu_event, self._on_failure = on_gpu_event, on_failure
        self._rows: dict[str, list[Row]] = defaultdict(list)
        self._thread: threading.Thread | None = None
        self._finishing = self._discarding = self._checkpoint_asked = False
        self._rounds = 0
        self._next_heartbeat = self._next_try = 0.0

    @property
    def is_running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    @property
    def left_a_trace(self) -> bool:
        """False where a line has already said that it is lost or stuck."""
        return self.has_written and not self._has_failed and not self.is_running

    def start(self) -> None:
        self._finishing, self._checkpoint_asked = False, True
        self._thread = start_thread("writer", self._run)

    def finish(self, discard: bool = False) -> None:
        """Write what remains, or remove all that was written."""
        self._discarding, self._finishing = discard, True
        self._probe.wake()
        rounds = -1
        while self._thread and self._thread.is_alive() and rounds != self._rounds:
            rounds = self._rounds
            self._thread.join(_PATIENCE_S)
        if self.is_running:
            say(f"{self._store.directory} is not answering; the end of the trace is lost", "disk")

    def _run(self) -> None:
        try:
            more = True  # so that the process shows up at once
            while True:
                finishing = self._finishing
                more = self._round(0 if more or finishing else _WAKE_S, finishing)
                self._rounds += 1
                if finishing and not more:
                    break
            if self._discarding:
                self._store.discard()
        except Exception as error:
            self._has_failed = True
            self._on_failure()
            say(f"recording stopped: {error}; the job goes on", "disk")

    def _round(self, wait_s: float, finishing: bool) -> bool:
        probe_notes, batches, seq, step, dropped, more = self._probe.drain(wait_s)
        self._collect(probe_notes)
        for table, row in self._outbox.take():
            self._rows[table].append(row)
        now, is_last = time.monotonic(), finishing and not more
        if now >= self._next_heartbeat or is_last:
            self._next_heartbeat = now + _HEARTBEAT_S
            self._rows["heartbeats"].append((self._outbox.now_ns(), seq, step, dropped))
            self._require_directory()
        if now < self._next_try and not is_last:
            self._give_up_on(batches)
            return more
        try:
            self._write(batches)
        except OSError as error:
            self._recover(error, batches)
        if is_last:
            self._write_goodbye()
        return more

    def _collect(self, probe_notes: Iterable[tuple[str, Row]]) -> None:
        for table, row in probe_notes:
            if table == "missing":
                self._outbox.missing(*row)
                continue
            self._rows[table].append(notes.COMPLETE[table](row) if table in notes.COMPLETE else row)
            if table in ("ooms", "driver_calls"):
                self._on_gpu_event()

    def _write(self, batches: Iterable[Batch]) -> None:
        store = self._store
        if not self.has_written:
            self._flush("facts", "heartbeats")
            self.has_written = True
        self._flush("frames", "sites")  # before the rows that refer to them
        for table, opens_file, device, rows, checksum, memory in batches if self.records_allocations else ():
            batch = columns.batch_from_probe(rows, memory)
            if opens_file:
                store.write_checkpoint(table, device, batch, checksum)
                self._checkpoint_asked &= table != "events"
            else:
                store.append_events(batch, checksum)
        self._flush(*(table for table in schema.TABLES if table != "facts"), "facts")  # the goodbye comes last

        store.tidy()
        if store.truncated:
            self._outbox.set_facts(truncated=sorted(store.truncated))
        if not store.has_room_for_stacks():
            self._probe.stop_defining_stacks()
            self._outbox.missing("stacks", "new stacks outgrew TORCH_MEMTRACE_MAX_SIZE; later ones have no line")
        if not self.records_allocations:
            store.discard(*_ALLOCATION_TABLES)
        elif store.wants_checkpoint() and not self._checkpoint_asked:
            self._checkpoint_asked = True
            self._probe.checkpoint()

    def _flush(self, *tables: str) -> None:
        for table in tables:
            if self._rows.get(table):
                self._store.append(table, *columns.batch_from_rows(schema.TABLES[table], self._rows[table]))
                del self._rows[table]

    def _require_directory(self) -> None:
        if self._store.has_vanished():
            raise FileNotFoundError(f"{self._store.directory} was removed")

    def _recover(self, error: OSError, batches: Iterable[Batch]) -> None:
        self._require_directory()
        remedy = "free some space or set TORCH_MEMTRACE_DIR"
        say(f"cannot write to {self._store.directory}: {_reason(error)}; {remedy}. The job goes on", "disk")
        self._outbox.missing("disk", f"rows were lost while the trace could not be written: {_reason(error)}")
        self._next_try = time.monotonic() + _RETRY_S
        self._give_up_on(batches)

    def _give_up_on(self, batches: Iterable[Batch]) -> None:
        """Definitions and other small rows wait for the disk. Events go, and resume at a checkpoint."""
        if any(batches):
            self._store.end_event_file()
            self._checkpoint_asked = False
        del self._rows["heartbeats"][:-1]
        for table, rows in self._rows.items():
            if len(rows) > (_MOST_ROWS_TO_RETRY // 10 if table in schema.ROLLING_TABLES else _MOST_ROWS_TO_RETRY):
                del rows[: len(rows) // 2]
                self._store.truncated.add(table)

    def _write_goodbye(self) -> None:
        """Without it the process would seem to have been killed, so on a full disk it takes the heartbeats' place."""
        self._outbox.set_facts(truncated=sorted(self._store.truncated))
        self._rows["facts"] += [row for table, row in self._outbox.take() if table == "facts"]
        for _ in range(2):
            try:
                return self._flush("facts")
            except OSError:
                self._store.discard("heartbeats")
        return None


def _reason(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error)
