"""Two thousand events a step, an early peak, a steady leak, and new code all the time."""

import contextlib
import random
import sys
from pathlib import Path

import psutil
import torch
import truth

import torch_memtrace


def on_disk():
    total = 0
    for file in Path("memtrace-runs").rglob("*.arrows"):
        with contextlib.suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


random.seed(0)
process = psutil.Process()
x = torch.ones(4)
x + x
before = process.memory_info().rss
torch_memtrace.start()

(writer,) = truth.writers(process.pid)
leaked, rss, writers_own, disk = [], [], [], []
for step in range(int(sys.argv[1])):
    if step == 50:
        torch.empty(300 << 20, dtype=torch.uint8)  # the peak
    for _ in range(900):
        x + x
    for _ in range(97):  # events that repeat would take too little space to reach a cap
        torch.empty(random.randrange(1, 4096), dtype=torch.uint8)
    if step < 2500:
        leaked.append(torch.empty(64, dtype=torch.uint8))  # leaks
    for variant in range(6):
        exec(compile("x + x", f"generated-{step}-{variant}.py", "exec"))
    torch_memtrace.step()
    if step % 100 == 99:
        disk.append(on_disk())
        rss.append(process.memory_info().rss - before)
        writers_own.append(writer.memory_info().rss - writer.memory_info().shared)
torch_memtrace.stop()
truth.tell(rss=rss, writers_own=writers_own, disk=[*disk, on_disk()])
