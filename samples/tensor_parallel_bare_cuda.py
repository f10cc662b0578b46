"""Tensor parallelism with set_default_device(rank) and a bare .cuda(): contexts and tensors pile up on GPU 0.

    TORCH_MEMTRACE=1 python samples/tensor_parallel_bare_cuda.py [--fixed]

Starts a rank on each GPU, and needs two. --fixed calls torch.cuda.set_device, which is what .cuda() goes by.
"""

import argparse

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from loopback import meet_on_loopback
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def serve(rank, world_size, fixed):
    if fixed:
        torch.cuda.set_device(rank)
    torch.set_default_device(rank)
    dist.init_process_group("nccl", rank=rank, world_size=world_size)
    prompts = torch.randn(16_384, 1024).cuda()

    hidden = 1024 * world_size
    model = nn.Sequential(nn.Linear(1024, hidden), nn.ReLU(), nn.Linear(hidden, 1024))
    mesh = init_device_mesh("cuda", (world_size,))
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    with torch.no_grad():
        for batch in prompts.split(4096):
            model(batch.to(rank)).sum()
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fixed", action="store_true")
    fixed, gpus = parser.parse_args().fixed, torch.cuda.device_count()
    if gpus < 2:
        parser.error("this needs two GPUs; `python -m memtrace_simulator` simulates them")
    meet_on_loopback()
    mp.spawn(serve, (gpus, fixed), nprocs=gpus)
