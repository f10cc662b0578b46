"""Prints what a process can see of its threads, children and descriptors, after it has trained for a moment."""

import ctypes
import gc
import os
import pickle
import sys
import threading
import time
import warnings

ctypes.CDLL(None).prctl(36, ctypes.c_ulong(1))  # adopts orphans, as a supervisor does

import psutil
import torch

gc.collect()
gc.disable()
end = time.monotonic() + 0.5
while time.monotonic() < end:
    torch.nn.Linear(4, 4)(torch.ones(4))

print("garbage", gc.collect())
process = psutil.Process()
print("threads", process.num_threads(), threading.active_count(), len(sys._current_frames()))
print("descriptors", process.num_fds(), "children", process.children(recursive=True))
with open("/proc/self/status") as status:
    print([line for line in status if line.startswith(("SigBlk", "SigIgn", "SigCgt"))])
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    if (child := os.fork()) == 0:
        os._exit(0)
print("fork", len(caught), os.wait()[0] == child)
try:
    os.wait()
except ChildProcessError:
    print("no children")
print(pickle.loads(pickle.dumps(os._exit)) is os._exit, os.execve in os.supports_fd)
