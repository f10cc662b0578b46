"""Under DDP, every rank shows up on GPU 0 in nvidia-smi, although each puts its tensors on its own GPU.

    TORCH_MEMTRACE=1 python samples/ddp_no_set_device.py [--fixed]

Starts a rank on each GPU, and needs two. --fixed calls torch.cuda.set_device.
"""

import argparse

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from loopback import meet_on_loopback
from torch import nn


def train(rank, world_size, fixed):
    if fixed:
        torch.cuda.set_device(rank)
    dist.init_process_group("nccl", rank=rank, world_size=world_size)
    model = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)).to(rank)
    model = nn.parallel.DistributedDataParallel(model, device_ids=[rank], gradient_as_bucket_view=True)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(4):
        optimizer.zero_grad()
        model(torch.randn(64, 512, device=rank)).square().mean().backward()
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fixed", action="store_true")
    fixed, gpus = parser.parse_args().fixed, torch.cuda.device_count()
    if gpus < 2:
        parser.error("this needs two GPUs; `python -m memtrace_simulator` simulates them")
    meet_on_loopback()
    mp.spawn(train, (gpus, fixed), nprocs=gpus)
