"""Keeps every step's output until the GPU is full. Under torchrun, each rank does."""

import os

import torch

torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
torch.cuda.set_per_process_memory_fraction(0.05)
model = torch.nn.Linear(2048, 2048).cuda()
history = []
print("training")
for _ in range(1000):
    history.append(model(torch.randn(2048, 2048, device="cuda")).detach())
