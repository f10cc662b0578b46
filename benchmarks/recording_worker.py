"""Runs one workload under one recorder. Each line of input gives the iterations of a round.

It answers with the round's CPU seconds: those of memtrace's writer, and those of this process.
"""

import contextlib
import os
import sys
import threading
import time

import psutil
import torch
import workloads

workload, recorder = sys.argv[1:]
# A real CUDA process has the driver's threads. With none, glibc would skip its locks for the peers alone.
threading.Thread(target=threading.Event().wait, daemon=True).start()
iterate = getattr(workloads, workload)()


@contextlib.contextmanager
def history(**options):
    torch.cuda.memory._record_memory_history(**options)
    yield


wanted = ["memtrace-writer", str(os.getpid())]
writers = [process for process in psutil.process_iter(["cmdline"]) if (process.info["cmdline"] or [])[-2:] == wanted]


def cpu_seconds():
    return sum(sum(writer.cpu_times()[:2]) for writer in writers), time.process_time()


@contextlib.contextmanager
def memray():
    import memray

    with memray.Tracker(destination=memray.FileDestination(f"memray-{os.getpid()}.bin", overwrite=True)):
        yield


recording = {
    "nothing": contextlib.nullcontext,
    "memtrace": contextlib.nullcontext,
    "history, Python stacks": lambda: history(stacks="python"),
    "history, default": history,
    "profiler": lambda: torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True, with_stack=True
    ),
    "memray": memray,
}[recorder]

for iterations in map(int, sys.stdin):
    before = cpu_seconds()
    with recording():
        for _ in range(iterations):
            iterate()
    after = cpu_seconds()
    if recorder.startswith("history"):  # discarding it is not charged to it, and neither is dumping it
        torch.cuda.memory._record_memory_history(None)
    print(after[0] - before[0], after[1] - before[1], flush=True)
