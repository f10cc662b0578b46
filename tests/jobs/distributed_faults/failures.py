"""Collectives that do not match, and failures that only look like it."""

import datetime
import os
import signal
import sys
import time

import psutil
import torch
import torch.distributed as dist
from forked import join, layers, run_scenarios, scenario, tell
from torch.nn.parallel import DistributedDataParallel

SHORT = datetime.timedelta(seconds=4)


def impatient_group(members=None):
    """Connecting can take long on a busy machine, so the timeout is shortened afterwards."""
    group = dist.new_group(members)
    if members is None or dist.get_rank() in members:
        dist.set_timeout(SHORT, group)
    return group


@scenario(ranks=3)
def uneven(rank, joined=False):
    """Rank 0 runs out of batches first. `joined` is the cure."""
    join(rank, "gloo")
    model = DistributedDataParallel(layers(2, 16), process_group=impatient_group())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with model.join(enable=joined):
        for _ in range(5 if rank == 0 else 6):
            model(torch.randn(4, 16)).sum().backward()
            optimizer.step()
    if rank == 0 and not joined:
        time.sleep(60)


@scenario(ranks=4)
def subgroups(rank):
    """Rank 3 leaves rank 2 waiting in their pair, and so ranks 0 and 1 wait for both in the whole group."""
    join(rank, "gloo")
    pairs = [impatient_group(members) for members in ([0, 1], [2, 3])]
    dist.barrier()
    for step in range(3):
        if rank == 3 and step == 2:
            time.sleep(60)
        dist.all_reduce(torch.zeros(64), group=pairs[rank // 2])
        dist.broadcast(torch.zeros(8), src=3)


@scenario(ranks=3)
def raises(rank):
    """Rank 0 waits for rank 1 in a collective, and rank 2 is elsewhere."""
    join(rank, "gloo")
    dist.barrier()
    if rank == 1:
        time.sleep(1)
        raise ValueError("a bad batch")
    if rank == 0:
        dist.all_reduce(torch.zeros(16))
    time.sleep(60)


@scenario(ranks=3)
def loads(rank):
    """Each rank builds the same model on the CPU, and rank 1 is killed before any can go on."""
    join(rank, "gloo")
    before = psutil.Process().memory_full_info().uss
    model = layers(6, 2048)
    tell(rank, grew=psutil.Process().memory_full_info().uss - before)
    dist.barrier()
    time.sleep(1.5)
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(60)
    return model


@scenario(ranks=2)
def dies(rank):
    """Nothing but the launcher's word tells the two ranks' ends apart."""
    join(rank, "gloo")
    dist.barrier()
    time.sleep(1)
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(60)


if sys.argv[1].startswith("uneven"):
    import torch._dynamo

run_scenarios()
