"""Two ranks that use collectives and RPC, handle secrets, leak, and end with one in an exception."""

import functools
import importlib.util
import os
import sys
from pathlib import Path

# Renaming the machine takes privileges, so the name is planted where Python programs read it.
HOST = os.environ["PLANTED_HOST"]
UNAME = os.uname_result((os.uname().sysname, HOST, *os.uname()[2:]))
os.uname = lambda: UNAME

import torch
import torch.distributed as dist
from torch.distributed import rpc

import torch_memtrace


def serve(payload):
    return torch.ones(1000)


def cached_module():
    """Code from a cache directory outside the project, as a model hub or a compiler leaves it."""
    spec = importlib.util.spec_from_file_location("cached", os.environ["PLANTED_MODULE"])
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def work(rank):
    dist.init_process_group("gloo", rank=rank, world_size=2)
    dist.new_group([0, 1], group_desc=f"on {HOST}")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    make_batch, history = cached_module().make_batch, []
    for _ in range(60):
        with torch_memtrace.region(f"reading {Path.cwd()}/data"):
            batch = make_batch()
        model(batch).sum().backward()
        optimizer.step()
        history.append(torch.ones(1 << 18))
    options = rpc.TensorPipeRpcBackendOptions(init_method=f"file://{Path.cwd()}/rendezvous", num_worker_threads=2)
    rpc.init_rpc(f"{HOST.partition('.')[0]}-{rank}", rank=rank, world_size=2, rpc_backend_options=options)
    if rank == 0:
        rpc.rpc_sync(1, serve, args=(sys.argv[1],))
        rpc.rpc_sync(1, functools.partial(serve, sys.argv[1]))
    rpc.shutdown()
    dist.destroy_process_group()
    if rank == 1:
        raise ValueError(f"cannot log in with {sys.argv[1]}")


if __name__ == "__main__":
    torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
