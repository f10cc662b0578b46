"""Start an unrelated process that takes most of a 2 GiB GPU, and then a traced job that runs out of memory."""

import os
import subprocess
import sys

NEIGHBOUR = """
import ctypes, sys
pointer = ctypes.c_void_p()
print(ctypes.CDLL(None).cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(900 << 20)), flush=True)
sys.stdin.read()
"""

if sys.argv[1:] == ["job"]:
    import torch

    held = torch.empty(200 << 20, dtype=torch.uint8, device="cuda")
    torch.empty(600 << 20, dtype=torch.uint8, device="cuda")

with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as neighbour:
    assert neighbour.stdout.readline() == b"0\n"
    sys.exit(subprocess.run([sys.executable, os.path.abspath(__file__), "job"]).returncode)
