"""A few steps of DDP on gloo under any launcher, or with `alone`, of a plain model."""

import os
import sys

import torch
import torch.distributed as dist

model = torch.nn.Linear(64, 64)
if "alone" not in sys.argv:
    rank = int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])
    size = int(os.environ.get("WORLD_SIZE") or os.environ["SLURM_NTASKS"])
    dist.init_process_group("gloo", rank=rank, world_size=size)
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters())
for _ in range(3):
    model(torch.ones(8, 64)).sum().backward()
    optimizer.step()
if dist.is_initialized():
    dist.destroy_process_group()
