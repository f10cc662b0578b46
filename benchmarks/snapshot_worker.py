"""Trains until the allocator has seen enough events, then prints how long it takes to get them to disk."""

import sys
import time

import torch
import workloads

import torch_memtrace

recorder, events = sys.argv[1], int(sys.argv[2])
if recorder != "memtrace":
    torch.cuda.memory._record_memory_history(**({"stacks": "python"} if "Python" in recorder else {}))
step = workloads.tiny()
while 2 * torch.cuda.memory_stats()["allocation.all.allocated"] < events:  # an allocation and a free each
    step()

started = time.perf_counter()
if recorder == "memtrace":
    torch_memtrace.stop()
else:
    torch.cuda.memory._dump_snapshot("snapshot.pickle")
print(time.perf_counter() - started)
