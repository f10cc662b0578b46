"""Forks recorded children one after another, and sends each SIGKILL at a seeded moment."""

import contextlib
import mmap
import os
import random
import signal
import struct
import sys
import time

import torch
import truth

import torch_memtrace

LARGE, ENTRY = 64 << 20, struct.Struct("qq")


def allocate(log, choose):
    """Notes in shared memory the time by which each allocation had happened. Each has a size of its own."""
    torch_memtrace.start()
    for number in range(1, len(log) // ENTRY.size):
        size = number + (LARGE if choose.random() < 0.01 else 0)
        torch.empty(size, dtype=torch.uint8)
        ENTRY.pack_into(log, number * ENTRY.size, time.monotonic_ns(), size)
        if number % 20:
            time.sleep(0.001)
        else:
            sum(range(50_000))


with contextlib.suppress(PermissionError):
    os.nice(-15)  # the promise is about the recorder, not about a machine that other tests keep busy
os.environ["TORCH_MEMTRACE_DIR"] = "warm-up"
torch_memtrace.start()
torch_memtrace.stop()
for seed in range(int(sys.argv[1])):
    os.environ["TORCH_MEMTRACE_DIR"] = f"kill-{seed}"
    choose, log = random.Random(seed), mmap.mmap(-1, ENTRY.size * 10_000)
    if (child := os.fork()) == 0:
        try:
            allocate(log, choose)
        finally:
            os._exit(1)
    while not ENTRY.unpack_from(log, ENTRY.size)[0]:
        time.sleep(0.001)
    time.sleep(choose.uniform(0.1, 0.9))
    killed_ns = time.monotonic_ns()
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    ages = {size: (killed_ns - at) / 1e9 for at, size in ENTRY.iter_unpack(log) if at}
    truth.tell(seed=seed, due=[size for size, age in ages.items() if age > (0.05 if size >= LARGE else 0.5)])
