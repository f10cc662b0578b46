"""Sends its writer a long stream of rows, and says how much shared memory it then holds. Exits with its argument."""

import json
import re
import sys
import time
from pathlib import Path

import torch

import torch_memtrace

kept = [torch.ones(16) for _ in range(20_000)]
for size in range(1, 41):
    torch.empty(size << 20)  # each new peak lists every live block
    torch_memtrace.step()
    time.sleep(0.05)
shared = re.search(r"RssShmem:\s+(\d+)", Path("/proc/self/status").read_text())
print("TRUTH", json.dumps({"shared": int(shared[1]) << 10}))
sys.exit(int(sys.argv[1]))
