"""Four ranks each build the same model on the CPU, and rank 2 is killed before any can go on."""

import os
import signal
import time

import psutil
import torch.distributed as dist
from forked import join, launch, layers, tell


def main(rank):
    join(rank, "gloo")
    before = psutil.Process().memory_full_info().uss
    model = layers(6, 2048)
    tell(rank=rank, grew=psutil.Process().memory_full_info().uss - before)
    dist.barrier()
    time.sleep(1)
    if rank == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(60)
    return model


launch(main, 4)
