"""Takes a segment from a slow driver, gives it back, stays idle and takes another."""

import time
from pathlib import Path

import torch
import truth

torch.cuda.synchronize()
while not any(Path().glob("memtrace-runs/*/*/gpu_samples-*")):  # on a busy machine the writer starts late
    time.sleep(0.05)
torch.empty(20 << 20, dtype=torch.uint8, device="cuda")
torch.cuda.empty_cache()
from_ns = time.time_ns()
time.sleep(3)
truth.tell(from_ns=from_ns + 10**7, until_ns=time.time_ns() - 10**7)
kept = torch.empty(20 << 20, dtype=torch.uint8, device="cuda")
