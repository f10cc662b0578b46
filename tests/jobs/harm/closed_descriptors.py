"""Closes every descriptor above 1, as daemonising code does, then opens 24 files of its own."""

import os
import time
from pathlib import Path

import torch


def work(seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        torch.ones(256, 256).sum()
        time.sleep(0.01)


work(0.3)
os.closerange(2, 1024)

paths = [Path(f"shard-{number}.txt") for number in range(24)]
files = [path.open("wb", buffering=0) for path in paths]
for file in files:
    file.write(b"the job's own data\n")
work(0.7)
last = torch.empty(4321, dtype=torch.uint8)
