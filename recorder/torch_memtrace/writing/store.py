"""A process's directory: which file each batch goes to, and what the size cap removes."""

import contextlib
import os
from collections import defaultdict
from pathlib import Path

import pyarrow as pa

from torch_memtrace import schema
from torch_memtrace.writing.streams import Stream

_EVENT_FILE_ROWS = 1_000_000  # the analysis holds one file in memory at a time
_HEARTBEAT_FILE_BYTES = 32 << 10
_LARGEST_TO_COMPACT = 1 << 20
_COMPACT_EVENT_BYTES = 4
_FIRST_OOMS = 4


def hide_from_git(run: Path) -> None:
    """The directory of runs, unless the user keeps other things there too, and then only this run."""
    with contextlib.suppress(OSError):
        has_others = run.parent.name != "memtrace-runs" and set(os.listdir(run.parent)) - {run.name, ".gitignore"}
        if not (has_others and _is_ours(run.parent / ".gitignore")):
            with open((run if has_others else run.parent) / ".gitignore", "x") as file:
                file.write(schema.GITIGNORE)


def _is_ours(gitignore: Path) -> bool:
    return gitignore.is_file() and gitignore.read_bytes() == schema.GITIGNORE.encode()


class Store:
    def __init__(self, directory: str, max_size: int) -> None:
        self.directory = directory
        self.truncated: set[str] = set()
        self._max_size = max_size
        self._streams: dict[str, list[Stream]] = defaultdict(list)
        self._numbers: dict[str, int] = defaultdict(int)
        self._peaks: dict[int, Stream] = {}
        self._created = False

    def has_vanished(self) -> bool:
        return self._created and not os.path.isdir(self.directory)

    def size(self, *tables: str) -> int:
        return sum(stream.size for table in tables or self._streams for stream in self._streams[table])

    def append(self, table: str, batch: pa.RecordBatch) -> None:
        stream = self._open_stream(table)
        if table in schema.ROLLING_TABLES:
            limit = _HEARTBEAT_FILE_BYTES if table == "heartbeats" else self._max_size // 64
            if stream and stream.size > limit:
                stream = None
        elif table != "facts" and self.size(table) > self._max_size // 4:
            self.truncated.add(table)
            return
        if stream:
            stream.write(batch)
        else:
            self._begin_file(table, batch)

    def append_events(self, batch: pa.RecordBatch) -> None:
        if stream := self._open_stream("events"):
            stream.write(batch)
        else:
            self.truncated.add("events")

    def end_event_file(self) -> None:
        self.truncated.add("events")
        if stream := self._open_stream("events"):
            stream.close()

    def write_checkpoint(self, table: str, device: int, batch: pa.RecordBatch) -> None:
        finished = self._open_stream(table)
        stream = self._begin_file(table, batch)
        if finished:
            self._compact_events(finished)
        if table != "events":
            stream.close()
        if table == "peak":
            if device in self._peaks:
                self._remove(self._peaks[device])
            self._peaks[device] = stream
        if table == "oom" and len(self._streams["oom"]) > _FIRST_OOMS + 1:
            self._remove(self._streams["oom"][-2])

    def wants_checkpoint(self) -> bool:
        stream = self._open_stream("events")
        if stream is None:
            return True
        # Checkpoints must not crowd out events when very many blocks are live.
        is_full = stream.size > max(self._max_size // 16, 3 * stream.opening_size // 2)
        return is_full or stream.rows >= _EVENT_FILE_ROWS + stream.opening_size // 2

    def has_space_for_stacks(self) -> bool:
        return self.size("frames", "sites") < self._max_size // 5

    def tidy(self, other_bytes: int = 0) -> None:
        for table, streams in self._streams.items():
            if streams and table not in schema.ROLLING_TABLES:
                self._compact(streams)
        for stream in self._streams["heartbeats"][:-1]:
            self._remove(stream)
        while self.size() + other_bytes > self._max_size * 0.97:
            tables = [table for table in schema.ROLLING_TABLES if len(self._streams[table]) > 1]
            if not tables:
                break
            table = max(tables, key=self.size)
            self._remove(self._streams[table][0])
            self.truncated.add(table)

    def discard(self, *tables: str) -> None:
        for table in tables or list(self._streams):
            for stream in list(self._streams[table]):
                self._remove(stream)
        if not tables:
            with contextlib.suppress(OSError):
                os.rmdir(self.directory)

    def _compact(self, streams: list[Stream]) -> None:
        """A batch of one row costs a kilobyte, which a small cap cannot afford in the tables that stay."""
        stream = streams[-1]
        threshold = max(self._max_size // 32, 2 * stream.opening_size)
        if stream.is_open and threshold < stream.size < _LARGEST_TO_COMPACT:
            streams[-1] = stream.compacted()

    def _compact_events(self, stream: Stream) -> None:
        """Each batch costs over a kilobyte, and a job that allocates slowly makes short ones."""
        if stream.batches > 2 and stream.size > _COMPACT_EVENT_BYTES * stream.rows:
            with contextlib.suppress(OSError):  # the file is as good as it was
                streams, compacted = self._streams["events"], stream.compacted()
                compacted.close()
                streams[streams.index(stream)] = compacted

    def _open_stream(self, table: str) -> Stream | None:
        streams = self._streams[table]
        return streams[-1] if streams and streams[-1].is_open else None

    def _begin_file(self, table: str, batch: pa.RecordBatch) -> Stream:
        if not self._created:
            os.makedirs(self.directory, exist_ok=True)
            hide_from_git(Path(self.directory).parent)
            self._created = True
            # After those of a writer that was killed.
            for match in filter(None, map(schema.FILE_NAME.fullmatch, os.listdir(self.directory))):
                self._numbers[match["table"]] = max(self._numbers[match["table"]], int(match["number"]) + 1)
        if previous := self._open_stream(table):
            previous.close()
        stream = Stream(os.path.join(self.directory, schema.file_name(table, self._numbers[table])), table)
        try:
            stream.write(batch)
        except OSError:
            stream.remove()
            raise
        self._numbers[table] += 1
        self._streams[table].append(stream)
        return stream

    def _remove(self, stream: Stream) -> None:
        stream.remove()
        self._streams[stream.table].remove(stream)
