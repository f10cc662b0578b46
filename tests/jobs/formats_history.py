"""Trains under PyTorch's own history and profiler, runs out of memory, and dumps both."""

import contextlib
import json

import torch
from torch import nn

MIB = 1 << 20
torch.cuda.memory._record_memory_history(stacks="python")
model = nn.Sequential(nn.Linear(512, 3001), nn.ReLU(), nn.Linear(3001, 64)).cuda()
optimizer = torch.optim.Adam(model.parameters())
truth = {}


def allocate(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def train(steps):
    for _ in range(steps):
        batch = torch.empty(1500, 512, device="cuda")
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()


def dump(name):
    torch.cuda.memory._dump_snapshot(f"{name}.pickle")
    stats = torch.cuda.memory_stats()
    keys = ("allocated_bytes.all.peak", "allocated_bytes.all.current", "reserved_bytes.all.current")
    truth[name] = dict(zip(("peak", "allocated", "reserved"), (stats[key] for key in keys), strict=True))


def fill_and_fail():
    held = [torch.empty(11 * MIB + 1, dtype=torch.uint8, device="cuda") for _ in range(20)]  # each takes 12 MiB
    largest = torch.empty(300 * MIB, dtype=torch.uint8, device="cuda")
    truth["allocated_at_failure"] = torch.cuda.memory_allocated()
    allocate(1 << 40)
    return held, largest


train(3)
shared = allocate(5 * MIB)
shared.record_stream(torch.cuda.Stream())
del shared
with contextlib.suppress(torch.OutOfMemoryError):
    fill_and_fail()
dump("whole")

# The history starts again with memory in use, and the allocator changes to expandable segments.
torch.cuda.memory._record_memory_history(None)
torch.cuda.empty_cache()
torch.cuda.memory._set_allocator_settings("expandable_segments:True")
older = [allocate(30 * MIB) for _ in range(3)]
torch.cuda.memory._record_memory_history(stacks="python")
torch.cuda.reset_peak_memory_stats()
train(1)
del older[1]
torch.cuda.empty_cache()
dump("late")
torch.cuda.memory._record_memory_history(None)

torch.cuda.reset_peak_memory_stats()
activities = [torch.profiler.ProfilerActivity.CPU]
with torch.profiler.profile(activities=activities, profile_memory=True, with_stack=True) as profile:
    train(2)
truth["profiled_peak"] = torch.cuda.max_memory_allocated()
profile.export_chrome_trace("profile.json")
print("TRUTH", json.dumps(truth))
