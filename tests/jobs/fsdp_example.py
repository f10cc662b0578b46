"""FSDP2 fed from pinned memory: each rank keeps a share of the parameters and optimizer state."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader

device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(device)
dist.init_process_group("nccl", device_id=device)

model = nn.Sequential(*(nn.Linear(2048, 2048, bias=False, device=device) for _ in range(4)))
whole = torch.cuda.memory_allocated()
for layer in model:
    fully_shard(layer)
fully_shard(model)
sharded = torch.cuda.memory_allocated()
assert sharded == whole / dist.get_world_size()

optimizer = torch.optim.AdamW(model.parameters())
for batch in DataLoader(torch.randn(48, 2048), batch_size=16, pin_memory=True):
    assert batch.is_pinned()
    optimizer.zero_grad()
    model(batch.to(device, non_blocking=True)).sum().backward()
    optimizer.step()
dist.destroy_process_group()
