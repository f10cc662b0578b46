"""Forks recorded children one after another, and sends each SIGKILL at a seeded moment."""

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

LARGE, ENTRY = 64 << 20, struct.Struct("q")


def allocate(log, choose):
    """Notes in shared memory each allocation that has happened. Each has a size of its own."""
    torch_memtrace.start()
    for number in range(1, len(log) // ENTRY.size):
        size = number + (LARGE if choose.random() < 0.01 else 0)
        torch.empty(size, dtype=torch.uint8)
        ENTRY.pack_into(log, number * ENTRY.size, size)
        if number % 20:
            time.sleep(0.001)
        else:
            sum(range(5_000_000))  # one call that holds the GIL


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
    time.sleep(choose.uniform(0, 0.6))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    truth.tell(seed=seed, sizes=[size for (size,) in ENTRY.iter_unpack(log) if size])
