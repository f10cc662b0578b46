"""A job that leaks, leaves garbage for the collector, splits a segment, and then dies of a request that would fit."""

import gc
import json

import torch

MIB = 1 << 20
STEPS = 60


def block(mebibytes):
    return {"size": (mebibytes * MIB,), "dtype": torch.uint8, "device": "cuda"}


gc.disable()
cycle = [torch.empty(**block(12))]  # garbage
cycle.append(cycle)
del cycle
gc.collect()
gc.enable()

weight = torch.nn.Parameter(torch.empty(8, device="cuda"))
optimizer = torch.optim.SGD([weight], lr=0.1)
history = []
for step in range(STEPS):
    history.append(torch.empty(**block(2 if step < STEPS // 2 else 4)))  # leak
    (weight * 2).sum().backward()
    optimizer.step()
    optimizer.zero_grad()

torch.cuda.empty_cache()
torch.empty(**block(1000))
pin = torch.empty(**block(50))  # pins the segment
stats = torch.cuda.memory_stats()
try:
    torch.empty(**block(990))  # fails
except torch.OutOfMemoryError as error:
    figures = {name: stats[f"{name}_bytes.all.current"] for name in ("allocated", "reserved", "inactive_split")}
    print("TRUTH", json.dumps({"message": str(error), **figures}))
    raise
