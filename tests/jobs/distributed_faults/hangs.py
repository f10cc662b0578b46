"""Collectives that do not match, and failures that only look like it."""

import datetime
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from forked import join, launch, layers
from torch.nn.parallel import DistributedDataParallel

SHORT = datetime.timedelta(seconds=4)


def uneven(rank):
    """Rank 0 runs out of batches first. `joined` is the cure."""
    join(rank, "gloo")
    model = DistributedDataParallel(layers(2, 16), process_group=dist.new_group(timeout=SHORT))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with model.join(enable="joined" in sys.argv):
        for _ in range(5 if rank == 0 else 6):
            model(torch.randn(4, 16)).sum().backward()
            optimizer.step()
    if rank == 0 and "sleeps" in sys.argv:
        time.sleep(60)


def skipped(rank):
    """Rank 0 is busy for as long as the file `busy` exists, and then idle. It never calls the broadcast."""
    join(rank, "gloo")
    dist.barrier()
    Path(f"ready-{rank}").touch()
    if rank != 0:
        dist.broadcast(torch.zeros(256), src=0)
    while Path("busy").exists():
        torch.zeros(256)
        time.sleep(0.05)
    time.sleep(120)


def subgroups(rank):
    """Rank 3 leaves rank 2 waiting in their pair, and so ranks 0 and 1 wait for both in the whole group."""
    device = join(rank, sys.argv[2])
    pairs = [dist.new_group(members, timeout=SHORT) for members in ([0, 1], [2, 3])]
    for step in range(3):
        if rank == 3 and step == 2:
            time.sleep(60)
        dist.all_reduce(torch.zeros(64, device=device), group=pairs[rank // 2])
        dist.broadcast(torch.zeros(8, device=device), src=3)


def sizes(rank):
    join(rank, "gloo")
    group = dist.new_group(timeout=SHORT)
    dist.all_reduce(torch.zeros(4096 if rank == 2 else 1024), group=group)


def fails(rank):
    """Rank 1 raises or is killed, while the others wait for it."""
    join(rank, "gloo")
    dist.barrier()
    if rank == 1:
        time.sleep(2)
        if "killed" in sys.argv:
            os.kill(os.getpid(), signal.SIGKILL)
        raise ValueError("a bad batch")
    if rank == 0:
        dist.all_reduce(torch.zeros(16))
    time.sleep(60)


if sys.argv[1] == "uneven":
    import torch._dynamo

launch(globals()[sys.argv[1]], 4 if sys.argv[1] == "subgroups" else 3)
