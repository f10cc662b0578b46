"""Rank 0 runs out of memory on a 2 GiB GPU because of a stray rank, and rank 1 fails in turn."""

import os

import torch
import torch.distributed as dist

MIB = 1 << 20
rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("gloo")
own = [torch.empty(100 * MIB, dtype=torch.uint8, device="cuda") for _ in range(4)]
if rank == 1:
    misplaced = torch.empty(600 * MIB, dtype=torch.uint8, device="cuda:0")
dist.barrier()
if rank == 0:
    torch.empty(800 * MIB, dtype=torch.uint8, device="cuda")  # first
try:
    dist.barrier()
finally:
    torch.empty(1900 * MIB, dtype=torch.uint8, device="cuda")
