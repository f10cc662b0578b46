"""The writer's threads. The main one empties the channel and watches the job. It touches no file, so the writer ends
with the job even if the disk hangs.
"""

import json
import os
import sys
import threading
import time
from typing import Any

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.shared_memory import Channel
from torch_memtrace.writing.channel_reader import ChannelReader
from torch_memtrace.writing.job import Job

_POLL_S = 0.015
_TIMEOUT_S = 5.0  # for a disk that makes no progress after the job has ended


def run(job: Job) -> None:
    channel = Channel(0)
    reader = ChannelReader(channel)
    arguments = json.loads(os.environ["_TORCH_MEMTRACE"])
    writing = threading.Thread(target=_write, args=(channel, reader, job, arguments), daemon=True)
    writing.start()
    has_ended = False
    while writing.is_alive() and not has_ended:
        has_ended = job.ends_within(_POLL_S)
        reader.collect(has_ended)
    rounds = -1
    while writing.is_alive() and rounds != channel.words[layout.ROUNDS]:
        rounds = channel.words[layout.ROUNDS]
        writing.join(_TIMEOUT_S if rounds else 6 * _TIMEOUT_S)


def _write(channel: Channel, reader: ChannelReader, job: Job, arguments: dict[str, Any]) -> None:
    try:
        # pyarrow would load these if it could, and doubles its size with them.
        sys.modules.update(numpy=None, pandas=None)  # type: ignore[call-overload]
        os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
        from torch_memtrace.writing.writer import Writer

        writer = Writer(channel, job, **arguments)
        while writer.write(reader.next_chunk()):
            channel.words[layout.ROUNDS] += 1
    except Exception as error:
        channel.add_line(f"recording stopped: {error}; the job continues")
        channel.words[layout.HAS_FAILED] = 1
        channel.words[layout.TASKS_ASKED] = time.monotonic_ns()
