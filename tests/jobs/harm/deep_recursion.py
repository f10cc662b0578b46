"""Recurses 4,000 deep with allocations at every depth, and measures how far its peak RSS grows."""

import resource
import sys

import torch

DEPTH = 4000
sys.setrecursionlimit(DEPTH + 100)


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def descend(depth):
    value = torch.ones(4) * depth  # innermost
    return value if depth == 0 else value + descend(depth - 1)


descend(1)
before = peak_mib()
print("total:", int(descend(DEPTH)[0]))  # outermost
growth = peak_mib() - before
print(f"peak RSS grew by {growth} MiB", file=sys.stderr)
print("grew by less than 64 MiB:", growth < 64)
sys.exit(0 if growth < 64 else 1)
