"""Four DDP ranks each build the same large, frozen CPU model, and host RAM fills with its copies.

    TORCH_MEMTRACE=1 python samples/host_copies.py [--hang] [--fixed]

Needs no GPU. --fixed builds the model once, in shared memory.

--hang is a common attempt at a fix: rank 0 prepares the weights while the others wait at a barrier, and then only
the others call broadcast. The job hangs until --timeout. With --fixed as well, every rank calls broadcast.
"""

import argparse
import datetime

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from loopback import meet_on_loopback
from torch import nn

WIDTH = 256  # so that a row takes 1 KiB


def build_encoder(mib):
    return nn.EmbeddingBag(mib * 1024, WIDTH).requires_grad_(False)


def send_weights(head, rank, fixed):
    if rank == 0:
        nn.init.orthogonal_(head.weight)
    dist.barrier()
    if rank != 0 or fixed:
        dist.broadcast(head.weight.detach(), src=0)


def train(rank, options, shared_encoder):
    timeout = datetime.timedelta(seconds=options.timeout)
    dist.init_process_group("gloo", rank=rank, world_size=options.ranks, timeout=timeout)
    head = nn.Linear(WIDTH, 10)
    if options.hang:
        send_weights(head, rank, options.fixed)
    encoder = shared_encoder or build_encoder(options.mib)
    head = nn.parallel.DistributedDataParallel(head)
    optimizer = torch.optim.SGD(head.parameters(), lr=0.01)
    for _ in range(4):
        optimizer.zero_grad()
        head(encoder(torch.randint(encoder.num_embeddings, (32, 16)))).square().mean().backward()
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--hang", action="store_true")
    parser.add_argument("--ranks", type=int, default=4, help="how many to start (default 4)")
    parser.add_argument("--mib", type=int, default=256, help="size of the model (default 256)")
    parser.add_argument("--timeout", type=float, default=120, help="seconds that a collective waits (default 120)")
    options = parser.parse_args()
    shared = build_encoder(options.mib).share_memory() if options.fixed or options.hang else None
    meet_on_loopback()
    mp.spawn(train, (options, shared), nprocs=options.ranks)
