"""DDP training on GPUs. `intrude`: rank 1 also allocates on GPU 0. `isolate`: each rank sees only its own GPU."""

import os
import sys

rank = int(os.environ["RANK"])
if "isolate" in sys.argv:
    os.environ["CUDA_VISIBLE_DEVICES"] = str(rank)

import torch
import torch.distributed as dist
import truth
from torch import nn

device = torch.device("cuda", 0 if "isolate" in sys.argv else rank)
torch.cuda.set_device(device)
dist.init_process_group("nccl")
layers = nn.Sequential(nn.Linear(300, 1111), nn.BatchNorm1d(1111), nn.GELU(), nn.Linear(1111, 777))
model = nn.parallel.DistributedDataParallel(layers.to(device))  # wraps
optimizer = torch.optim.AdamW(model.parameters())
extra = torch.empty((rank + 1) * 40_000_001, dtype=torch.uint8, device=device)  # differs by rank
if "intrude" in sys.argv and rank == 1:
    misplaced = torch.empty(200 << 20, dtype=torch.uint8, device="cuda:0")  # intrudes
for _ in range(4):
    optimizer.zero_grad()
    loss = model(torch.randn(129, 300, device=device)).square().mean()  # forward
    loss.backward()
    optimizer.step()  # updates
dist.barrier(device_ids=[device.index])
dist.destroy_process_group()
gradients = sum(parameter.grad.nbytes for parameter in model.parameters())
truth.tell(rank=rank, allocator=truth.allocator(), gradient_bytes=gradients)
