"""Adopts orphans, as a container's process 1 does, and waits in each of Python's ways until it has no child left."""

import contextlib
import ctypes
import os
import sys

if os.getpid() != 1:
    ctypes.CDLL(None).prctl(36, ctypes.c_ulong(1))  # PR_SET_CHILD_SUBREAPER

import torch

WAYS = [
    lambda: os.wait()[0],
    lambda: os.waitpid(-1, 0)[0],
    lambda: os.wait3(0)[0],
    lambda: os.waitid(os.P_ALL, 0, os.WEXITED).si_pid,
]
for wait in WAYS:
    if (child := os.fork()) == 0:
        kept = torch.ones(1 << 20)  # enough to be recorded, and so to have a writer
        os._exit(0)
    collected = []
    with contextlib.suppress(ChildProcessError):
        while True:
            collected.append(wait())
    print(collected == [child], flush=True)
sys.exit(0)
