"""Runs one workload under one recorder, a round for each line of input, and prints each round's CPU seconds."""

import contextlib
import os
import sys
import threading
import time

import torch
import workloads

workload, recorder, iterations = sys.argv[1], sys.argv[2], int(sys.argv[3])
# A real CUDA process has the driver's threads. With none, glibc would skip its locks for the peers alone.
threading.Thread(target=threading.Event().wait, daemon=True).start()
iterate = getattr(workloads, workload)()


@contextlib.contextmanager
def history(**options):
    torch.cuda.memory._record_memory_history(**options)
    yield


@contextlib.contextmanager
def memtrace():
    yield
    time.sleep(0.25)  # the writer's share of the round


@contextlib.contextmanager
def memray():
    import memray

    with memray.Tracker(destination=memray.FileDestination(f"memray-{os.getpid()}.bin", overwrite=True)):
        yield


recording = {
    "nothing": contextlib.nullcontext,
    "memtrace": memtrace,
    "history, Python stacks": lambda: history(stacks="python"),
    "history, default": history,
    "profiler": lambda: torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True, with_stack=True
    ),
    "memray": memray,
}[recorder]

for _ in sys.stdin:
    started = time.process_time()
    with recording():
        for _ in range(iterations):
            iterate()
    seconds = time.process_time() - started
    if recorder.startswith("history"):  # discarding it is not charged to it, and neither is dumping it
        torch.cuda.memory._record_memory_history(None)
    print(seconds, flush=True)
