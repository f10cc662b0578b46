"""Everything that the probe does, on several threads at once, for the sanitizers to watch."""

import gc
import os
import threading

import torch
import torch.distributed as dist
from torch import nn

import torch_memtrace

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def train():
    model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1)).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
    for _ in range(150):
        with torch_memtrace.region("train"):
            optimizer.zero_grad()
            model(torch.ones(4, 16, device=DEVICE)).sum().backward()
            optimizer.step()


def generate_code():
    for number in range(400):
        exec(compile(f"kept = torch.ones({number + 1})", f"généré-{number}.py", "exec"), {"torch": torch})


def churn():
    for number in range(20_000):
        cycle = [torch.empty(number % 97 + 1, device=DEVICE if number % 2 else "cpu")]
        cycle.append(cycle)


def communicate():
    for _ in range(100):
        dist.all_reduce(torch.ones(8))


dist.init_process_group("gloo", rank=0, world_size=1, store=dist.HashStore())
threads = [threading.Thread(target=work) for work in (train, train, generate_code, churn, communicate)]
for thread in threads:
    thread.start()
for _ in range(3):
    threads[0].join(0.3)
    torch_memtrace.census()
    torch_memtrace.stop()
    gc.collect()
    torch_memtrace.start()
for thread in threads:
    thread.join()
if os.fork() == 0:
    torch.ones(10)
    os._exit(0)
os.wait()
dist.destroy_process_group()
