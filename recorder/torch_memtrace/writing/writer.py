"""Acts on what the job sent, and writes it. It alone touches the trace's files."""

import contextlib
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from torch_memtrace import schema
from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.shared_memory import Channel
from torch_memtrace.channel.totals import Totals
from torch_memtrace.environment import liveness
from torch_memtrace.environment.user_code import UserCode
from torch_memtrace.writing.batches import Row, batch_from_events, batch_from_rows
from torch_memtrace.writing.channel_reader import Chunk, Rows
from torch_memtrace.writing.inbox import Inbox
from torch_memtrace.writing.job import Job
from torch_memtrace.writing.monitor import Monitor
from torch_memtrace.writing.probe_rows import completed
from torch_memtrace.writing.statements import Statements
from torch_memtrace.writing.store import Store
from torch_memtrace.writing.summary import Summary

_HEARTBEAT_S = 1.0
_RETRY_S = 2.0
_MAX_ROWS_TO_RETRY = 50_000
_COLLECTIVE = schema.TABLES["sites"].names.index("collective")
_ALLOCATION_TABLES = ("events", "peak", "oom", "windows", "site_totals", "forms", "form_layouts", "size_limits")


class Writer:
    def __init__(
        self,
        channel: Channel,
        job: Job,
        directory: str,
        max_size: int,
        clock_offset_ns: int,
        root_pid: int,
        user_code: list[Any],
    ) -> None:
        self._words, self._job, self._user_code = channel.words, job, UserCode(*user_code)
        self._inbox = Inbox(channel, clock_offset_ns)
        self._store = Store(directory, max_size)
        self._monitor = Monitor(self._inbox, job, os.path.dirname(directory), root_pid)
        self._statements = Statements()
        self._summary = Summary(directory, Totals(channel.totals()), self._inbox.now_ns())
        self._rows: dict[str, list[Row]] = defaultdict(list)
        self._records_allocations = self._checkpoint_asked = True
        self._has_started = self._is_recording = self._is_stopping = self._is_released = self._discards = False
        self._next_heartbeat = self._next_try = 0.0
        self._inbox.set_fact("writer", {"pid": os.getpid(), "start_ticks": liveness.start_ticks(os.getpid())})

    def write(self, chunk: Chunk) -> bool:
        """Returns whether more may come."""
        sent: dict[str, list[Row]] = {table: [] for table in schema.TABLES}
        requests: list[Row] = []
        for row in json.loads(b"[" + b",".join(chunk.notes) + b"]"):
            if row[0] in sent:
                sent[row.pop(0)].append(row)
            else:
                requests.append(row)
        for table, rows in sent.items():
            if rows:
                self._monitor.notice(table, rows)
                self._summary.notice_rows(table, rows)
                self._add_rows(table, completed(table, rows, self._user_code))
        for name, *arguments in requests:
            getattr(self, f"_on_{name}")(*arguments)
        if self._discards:
            self._summary.remove()
            self._store.discard()
        elif self._is_recording or self._is_stopping or chunk.events:
            self._write_round(chunk)
        if chunk.is_last:
            self._write_exit_status()
        self._words[layout.ROWS_WRITTEN] = chunk.position
        return not (chunk.is_last or self._is_released)

    def _add_rows(self, table: str, rows: list[Row]) -> None:
        self._rows[table] += rows
        if table == "frames":
            for frame_id, file, line, _, is_user in rows:
                self._statements.add_frame(frame_id, file, line, is_user)
        elif table == "sites":
            for site in (row for row in rows if row[_COLLECTIVE]):
                with self._inbox.guard("statements"):
                    self._rows["statements"] += self._statements.describe(site[1] or ())

    # What the job's Python sends besides rows.

    def _on_fact(self, ts_ns: int, key: str, value: Any) -> None:
        self._inbox.set_fact(key, self._monitor.completed_fact(key, value), ts_ns)

    def _on_missing(self, what: str, why: str) -> None:
        self._inbox.missing(what, why)

    def _on_loader_worker(self, pid: int) -> None:
        self._monitor.host.add_loader_worker(pid)

    def _on_no_allocations(self) -> None:
        self._records_allocations = self._monitor.host.knows_tensors = False

    def _on_start(self) -> None:
        self._has_started = self._is_recording = self._checkpoint_asked = True

    def _on_stop(self, ending: dict[str, Any], is_final: bool) -> None:
        self._monitor.finish()
        self._is_recording, self._is_stopping = False, True
        self._monitor.awaits_exit = is_final
        self._inbox.set_fact("exit", ending)

    def _on_release(self, discard: bool) -> None:
        self._is_released, self._discards = True, discard

    def _write_round(self, chunk: Chunk) -> None:
        now, is_last = time.monotonic(), self._is_stopping or chunk.is_last
        self._is_stopping = False
        for table, row in self._inbox.take():
            self._rows[table].append(row)
        self._summary.notice_progress(self._inbox.now_ns(), *chunk.status[:2])
        if has_heartbeat := now >= self._next_heartbeat or is_last:
            self._next_heartbeat = now + _HEARTBEAT_S
            self._rows["heartbeats"].append((self._inbox.now_ns(), *chunk.status))
            self._require_directory()
        if now < self._next_try and not is_last:
            self._give_up_on(chunk.events)
            return
        try:
            self._write_tables(chunk.events)
        except OSError as error:
            self._recover(error, chunk.events)
        if is_last:
            self._write_exit_record()
        elif self._is_recording:
            self._monitor.start()
        if has_heartbeat and self._has_started:  # a writer that replaces a killed one has no totals
            self._write_summary(is_last)

    def _write_summary(self, is_final: bool) -> None:
        facts = self._inbox.facts
        if facts.get("mode") != "native" or {"collectives", "collective_ends"} & facts.get("missing", {}).keys():
            self._summary.forget_calls()  # whose ends may never be seen
        # The tables' own errors say that the disk is full.
        with self._inbox.guard("summary"), contextlib.suppress(OSError):
            samples, now_ns = self._monitor.latest_samples(), self._inbox.now_ns()
            self._summary.write(now_ns, samples, is_final=is_final, has_allocations=self._records_allocations)

    def _write_tables(self, events: Iterable[Rows]) -> None:
        store = self._store
        if not self._words[layout.HAS_WRITTEN]:
            self._flush("facts", "heartbeats")
            self._words[layout.HAS_WRITTEN] = 1
        self._flush("data_names", "frames", "sites")  # before the rows that refer to them
        for content, patterns, table, device in events if self._records_allocations else ():
            if table:
                store.write_checkpoint(table, device, batch_from_events(content, patterns))
                if table == "events":
                    self._checkpoint_asked = False
            else:
                store.append_events(batch_from_events(content, patterns))
        self._flush(*(table for table in schema.TABLES if table != "facts"), "facts")  # the exit record comes last

        store.tidy(self._summary.size)
        if store.truncated:
            self._inbox.set_fact("truncated", sorted(store.truncated))
        if not store.has_space_for_stacks():
            self._words[layout.STACKS_ARE_FULL] = 1
            self._inbox.missing("stacks", "new stacks outgrew TORCH_MEMTRACE_MAX_SIZE; later ones have no line")
        if not self._records_allocations:
            store.discard(*_ALLOCATION_TABLES)
        elif store.wants_checkpoint() and not self._checkpoint_asked:
            self._checkpoint_asked = True
            self._words[layout.CHECKPOINT_ASKED] += 1

    def _flush(self, *tables: str) -> None:
        for table in tables:
            if self._rows.get(table):
                self._store.append(table, batch_from_rows(schema.TABLES[table], self._rows[table]))
                del self._rows[table]

    def _require_directory(self) -> None:
        if self._store.has_vanished():
            raise FileNotFoundError(f"{self._store.directory} was removed")

    def _recover(self, error: OSError, events: Iterable[Rows]) -> None:
        self._require_directory()
        reason = os.strerror(error.errno) if error.errno else str(error)
        remedy = "free some space or set TORCH_MEMTRACE_DIR"
        self._inbox.print_once(
            f"cannot write to {self._store.directory}: {reason}; {remedy}. The job continues", "disk"
        )
        self._inbox.missing("disk", f"rows were lost while the trace could not be written: {reason}")
        self._next_try = time.monotonic() + _RETRY_S
        self._give_up_on(events)

    def _give_up_on(self, events: Iterable[Rows]) -> None:
        """Definitions and other small rows are kept for a retry. Events are dropped, and resume at a checkpoint."""
        if any(events):
            self._store.end_event_file()
            self._checkpoint_asked = False
        del self._rows["heartbeats"][:-1]
        for table, rows in self._rows.items():
            if len(rows) > (_MAX_ROWS_TO_RETRY // 10 if table in schema.ROLLING_TABLES else _MAX_ROWS_TO_RETRY):
                del rows[: len(rows) // 2]
                self._store.truncated.add(table)

    def _write_exit_record(self) -> None:
        """Without it the process would seem to have been killed, so on a full disk it takes the heartbeats' place."""
        self._inbox.set_fact("truncated", sorted(self._store.truncated))
        self._rows["facts"] += [row for table, row in self._inbox.take() if table == "facts"]
        for _ in range(2):
            try:
                return self._flush("facts")
            except OSError:
                self._store.discard("heartbeats")
        return None

    def _write_exit_status(self) -> None:
        """What only another process can know about the job's exit."""
        if self._monitor.awaits_exit and not self._discards:
            self._monitor.record_end()
            for table, row in self._inbox.take():
                self._rows[table].append(row)
            self._flush("host_limits", "facts")
