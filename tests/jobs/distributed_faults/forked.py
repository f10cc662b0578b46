"""Ranks for the jobs here. They are forked, so that torch is imported only once.

    python JOB.py SCENARIO[:FLAG...]...

A job runs its scenarios in turn, each with new processes, and so each is one attempt of the trace.
"""

import datetime
import functools
import gc
import json
import os
import socket
import sys

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn

MIB = 1 << 20
_scenarios = {}


def scenario(ranks):
    """Register function(rank, **flags)."""

    def register(function):
        _scenarios[function.__name__] = function, ranks
        return function

    return register


def run_scenarios(carry_on=False):
    """When a rank fails the others are ended, as any launcher does. Under torchrun, this process is one rank."""
    gc.freeze()  # or a collection in each rank would copy all of torch
    for word in sys.argv[1:]:
        name, *flags = word.split(":")
        function, ranks = _scenarios[name]
        main = functools.partial(function, **dict.fromkeys(flags, True))
        if "RANK" in os.environ:
            main(int(os.environ["RANK"]))
            continue
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            os.environ.update(SCENARIO=word, WORLD_SIZE=str(ranks), MASTER_PORT=str(listener.getsockname()[1]))
        try:
            mp.start_processes(main, nprocs=ranks, start_method="fork")
        except (mp.ProcessExitedException, mp.ProcessRaisedException):
            if not carry_on:
                raise


def join(rank, backend, set_device=True):
    """Join the default group, and return the rank's device."""
    device = torch.device("cuda", rank % torch.cuda.device_count()) if backend == "nccl" else torch.device("cpu")
    if backend == "nccl" and set_device:
        torch.cuda.set_device(device)
    size, timeout = int(os.environ["WORLD_SIZE"]), datetime.timedelta(seconds=120)
    dist.init_process_group(backend, rank=rank, world_size=size, timeout=timeout)
    tell(rank, pid=os.getpid())
    return device


def layers(count, width, device=None):
    return nn.Sequential(*(nn.Linear(width, width, bias=False, device=device) for _ in range(count)))


def train(model, batch, steps=4, optimizer=None):
    optimizer = optimizer or torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        model(batch()).square().mean().backward()
        optimizer.step()


def tell(rank, **truth):
    sys.stdout.write(f"TRUTH {json.dumps({'scenario': os.environ.get('SCENARIO'), 'rank': rank, **truth})}\n")
    sys.stdout.flush()
