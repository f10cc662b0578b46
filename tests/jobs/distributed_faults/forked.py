"""Ranks for the jobs here. They are forked, so that torch is imported only once."""

import datetime
import json
import os
import sys

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn

MIB = 1 << 20


def launch(main, ranks):
    """Run main(rank) in each rank. When one fails the others are ended, as any launcher does."""
    os.environ["WORLD_SIZE"] = str(ranks)
    mp.start_processes(main, nprocs=ranks, start_method="fork")


def join(rank, backend, seconds=120):
    """Join the default group, and return the rank's device."""
    if backend == "nccl":
        torch.cuda.set_device(rank % torch.cuda.device_count())
    size, timeout = int(os.environ["WORLD_SIZE"]), datetime.timedelta(seconds=seconds)
    dist.init_process_group(backend, rank=rank, world_size=size, timeout=timeout)
    return torch.device("cuda", torch.cuda.current_device()) if backend == "nccl" else torch.device("cpu")


def layers(count, width, device=None):
    return nn.Sequential(*(nn.Linear(width, width, bias=False, device=device) for _ in range(count)))


def train(model, batch, steps=4, optimizer=None):
    optimizer = optimizer or torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        model(batch()).square().mean().backward()
        optimizer.step()


def tell(**truth):
    sys.stdout.write(f"TRUTH {json.dumps(truth)}\n")
    sys.stdout.flush()
