"""Two unrelated faults: the batches of rank 1 are larger, and six process groups have the same ranks."""

import sys

import torch
import torch.distributed as dist
from forked import join, launch, layers, tell

FIXED = "fixed" in sys.argv


def main(rank):
    device = join(rank, "nccl")
    groups = [dist.new_group() for _ in range(1 if FIXED else 6)]
    for group in groups:
        dist.all_reduce(torch.zeros(1, device=device), group=group)
    model = layers(4, 1024, device)
    for _ in range(4):
        batch = torch.randn(16_384 if rank == 1 and not FIXED else 2048, 1024, device=device)
        model(batch).sum().backward()
        dist.all_reduce(model[0].weight.grad, group=groups[0])
    tell(rank=rank, peak=torch.cuda.max_memory_allocated())
    dist.destroy_process_group()


launch(main, 3)
