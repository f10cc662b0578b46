"""A two-layer model is split over two RPC workers, and takes more GPU memory than it did in one process.

    TORCH_MEMTRACE=1 python samples/rpc_split_model.py [--fixed]

Needs one GPU, and uses three if it finds them. --fixed keeps the model in one process.
"""

import argparse

import torch
import torch.multiprocessing as mp
from loopback import meet_on_loopback
from torch import nn
from torch.distributed import autograd, rpc
from torch.distributed.optim import DistributedOptimizer

NAMES = ["master", "worker1", "worker2"]
CHANNELS = [(3, 16), (16, 3)]
STEPS = 4


class Stage(nn.Module):
    def __init__(self, inputs, outputs, gpu):
        super().__init__()
        self.device = torch.device("cuda", gpu)
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1, device=self.device)

    def forward(self, images):
        return self.conv(images.to(self.device)).relu().cpu()


def run_stage(stage, images):
    with torch.cuda.device(stage.local_value().device):
        return stage.local_value()(images)


def parameters_of(stage):
    return [rpc.RRef(parameter) for parameter in stage.local_value().parameters()]


def train_over_rpc():
    gpus = torch.cuda.device_count()
    stages = [rpc.remote(NAMES[rank], Stage, (*CHANNELS[rank - 1], rank % gpus)) for rank in (1, 2)]
    parameters = [p for stage in stages for p in rpc.rpc_sync(stage.owner(), parameters_of, (stage,))]
    optimizer = DistributedOptimizer(torch.optim.SGD, parameters, lr=0.01)
    for _ in range(STEPS):
        with autograd.context() as context:
            images = torch.randn(8, 3, 64, 64)
            for stage in stages:
                images = rpc.rpc_sync(stage.owner(), run_stage, (stage, images))
            autograd.backward(context, [images.cuda().square().mean()])
            optimizer.step(context)


def take_part(rank):
    rpc.init_rpc(NAMES[rank], rank=rank, world_size=len(NAMES))
    if rank == 0:
        train_over_rpc()
    rpc.shutdown()


def train_in_one_process():
    model = nn.Sequential(*(Stage(*channels, gpu=0) for channels in CHANNELS))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(STEPS):
        optimizer.zero_grad()
        model(torch.randn(8, 3, 64, 64)).square().mean().backward()
        optimizer.step()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fixed", action="store_true")
    if parser.parse_args().fixed:
        train_in_one_process()
    else:
        meet_on_loopback()
        mp.spawn(take_part, nprocs=len(NAMES))
