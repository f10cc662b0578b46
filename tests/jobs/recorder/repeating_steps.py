"""Steps whose size keeps changing, with the largest early on, and then many steps of one size."""

import json

import torch

import torch_memtrace


def step(length):
    results = [torch.empty(length, 1024, device="cuda")]
    for _ in range(4):
        results.append(results[-1].sigmoid())
    torch_memtrace.step()


for length in [*range(100, 120), 9000, *range(120, 5000), *[64] * 30_000]:
    step(length)
print("TRUTH", json.dumps({"largest_shape": "[9000, 1024]"}))
