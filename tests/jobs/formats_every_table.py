"""Two ranks on small GPUs that fill every table of the trace format. tests/data holds what a release made of it."""

import contextlib
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import rpc

rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
rpc.init_rpc(f"trainer{rank}", rank=rank, world_size=2)
model = nn.parallel.DistributedDataParallel(nn.Linear(64, 64).cuda())
optimizer, kept = torch.optim.Adam(model.parameters()), []
for _ in range(10):
    optimizer.zero_grad()
    model(torch.ones(8, 64).pin_memory().cuda()).sum().backward()
    optimizer.step()
    kept.append(torch.empty(1 << 20, dtype=torch.uint8, device="cuda"))
if rank == 1:
    kept.append(torch.empty(32 << 20, dtype=torch.uint8, device="cuda:0"))
    rpc.remote("trainer0", torch.ones, ([100],)).to_here()
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1 << 40, dtype=torch.uint8, device="cuda")

from IPython.core.interactiveshell import InteractiveShell

torch.cuda.set_per_process_memory_fraction(0.5)
teacher = nn.Linear(64, 64).cuda().eval()  # it has the model's paths, and gradients that no optimizer uses
for _ in range(8):
    optimizer.zero_grad()
    batch = torch.ones(8, 64, device="cuda")
    (model(batch) + teacher(batch)).sum().backward()
    optimizer.step()
    kept.append(torch.empty(1 << 20, dtype=torch.uint8, device="cuda"))
shell = InteractiveShell.instance(user_ns={"torch": torch})
shell.run_cell("scores = torch.ones(1 << 20, device='cuda')", store_history=True)
rpc.shutdown()
dist.destroy_process_group()
