"""Rank 0 calls a traced worker and an untraced one, which calls back."""

import os

rank = int(os.environ["RANK"])
if rank == 2:
    os.environ["TORCH_MEMTRACE"] = "0"

import torch
import truth
from torch.distributed import autograd, rpc
from torch.distributed.nn import RemoteModule
from torch.distributed.optim import DistributedOptimizer


def make(size):
    return torch.empty(size, dtype=torch.uint8)  # makes


def call_back():
    return rpc.rpc_sync("traced", make, args=(5005,)).numel()


def fail():
    raise ValueError("on purpose")


class Stage(torch.nn.Linear):
    def forward(self, x):
        return (super().forward(x),)


def drive():
    rpc.rpc_sync("traced", make, args=(5001,))  # sync
    rpc.rpc_async("traced", make, args=(5002,)).wait()  # async
    reference = rpc.remote("traced", make, args=(5003,))  # remote call
    reference.to_here()  # fetches
    reference.rpc_sync().repeat(3)  # proxy
    rpc.rpc_sync("traced", torch.ones, args=([1251],))  # builtin
    sizes = [rpc.rpc_sync("untraced", make, args=(5004,)).numel(), rpc.rpc_sync("untraced", call_back)]
    try:
        rpc.rpc_sync("traced", fail)  # fails
    except ValueError:
        truth.tell(sizes=sizes)
    stage = RemoteModule("traced/cpu", Stage, args=(7, 191))
    optimizer = DistributedOptimizer(torch.optim.SGD, stage.remote_parameters(), lr=0.1)
    with autograd.context() as context:
        (output,) = stage.forward(torch.ones(3, 7))  # remote module
        autograd.backward(context, [output.sum()])  # distributed backward
        optimizer.step(context)  # distributed step


rpc.init_rpc(["driver", "traced", "untraced"][rank], rank=rank, world_size=3)
if rank == 0:
    drive()
rpc.shutdown()
