"""Prints all that a recorder could disturb on GPUs, beside graph capture, the profiler and the user's own history."""

import time

import torch
from torch import nn

time.sleep(0.5)
print("initialised by import", torch.cuda.is_initialized())
torch.cuda.set_device(1)
torch.cuda.memory._record_memory_history(stacks="python")
model = nn.Sequential(nn.Linear(256, 999), nn.ReLU(), nn.Linear(999, 10)).cuda()
optimizer = torch.optim.Adam(model.parameters())
features = torch.randn(64, 256, device="cuda")
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
    for _ in range(3):
        optimizer.zero_grad()
        model(features).sum().backward()
        optimizer.step()
graph = torch.cuda.CUDAGraph()
with torch.no_grad(), torch.cuda.graph(graph):
    captured = (features * 2).repeat(3, 1)  # captured
graph.replay()
time.sleep(0.5)

print("profiler", sorted((event.key, event.count) for event in profile.key_averages()))
print("history", [(entry["action"], entry["size"]) for entry in torch.cuda.memory._snapshot()["device_traces"][1]])
print("statistics", [dict(torch.cuda.memory_stats(device)) for device in range(2)])
print("contexts", [torch._C._cuda_hasPrimaryContext(device) for device in range(2)])
