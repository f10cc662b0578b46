"""Records many small jobs in one process, each as a run of its own, since importing torch costs the most."""

import gc
import json
import os
import sys

import torch
from torch import nn

import torch_memtrace

MIB = 1 << 20


def mlp(device, width=256, depth=3):
    layers = [layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(width, width)).to(device)


def batch(device, rows=256, width=256):
    return torch.randn(rows, width, device=device)


def trainer(device, optimizer=torch.optim.Adam, **shape):
    model = mlp(device, **shape)
    return model, optimizer(model.parameters(), lr=1e-4)


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def run_scenario(name, function, *arguments):
    """Record `function` under runs/NAME, and print what it returns and what the allocator counted."""
    torch_memtrace.stop()
    gc.collect()
    gc.freeze()  # or each later collection would walk all of torch again
    torch.manual_seed(0)
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    os.environ["TORCH_MEMTRACE_DIR"] = os.path.abspath(f"runs/{name}")
    torch_memtrace.start()
    truth = function(*arguments) or {}
    torch_memtrace.stop()
    if on_gpu:
        truth |= {"peak": torch.cuda.max_memory_allocated(), "peak_reserved": torch.cuda.max_memory_reserved()}
    print("TRUTH", json.dumps({"scenario": name, **truth}), flush=True)


def run_with_fixes(*functions):
    """Each function takes a device and whether to apply its fix. Arguments: the device, and any to run alone."""
    for function in functions:
        if sys.argv[2:] and function.__name__ not in sys.argv[2:]:
            continue
        run_scenario(function.__name__, function, sys.argv[1], False)
        run_scenario(f"{function.__name__}_fixed", function, sys.argv[1], True)
