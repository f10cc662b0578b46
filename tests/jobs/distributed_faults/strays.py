"""Ways to reach the wrong GPU. With `fixed`, each rank does as the advice says."""

import sys
import threading

import torch
import torch.distributed as dist
from forked import MIB, join, launch, layers, train

FIXED = "fixed" in sys.argv


def in_thread(device):
    if FIXED:
        torch.cuda.set_device(device)
    torch.zeros(1024).cuda()


def three_causes(rank):
    device = join(rank, "nccl")
    if rank == 2:
        torch.save({"weight": torch.zeros(64 * MIB // 4, device=device)}, "saved.pt")
    dist.barrier()
    if rank == 0:
        torch.load("saved.pt", map_location=device if FIXED else None)
    if rank == 1:
        thread = threading.Thread(target=in_thread, args=(device,))
        thread.start()
        thread.join()
    if rank == 3:
        torch.cuda.mem_get_info(device if FIXED else 1)
    model = layers(2, 64, device)
    for _ in range(3):
        model(torch.randn(4, 64, device=device)).sum().backward()
        dist.all_reduce(model[0].weight.grad)
    dist.destroy_process_group()


def barrier(rank):
    dist.init_process_group("nccl", rank=rank, world_size=2)
    dist.all_reduce(torch.zeros(1024, device=rank))
    dist.barrier()
    dist.destroy_process_group()


def alone():
    """One process that was meant to leave GPU 0 to others."""
    train(layers(2, 64, "cuda:1"), lambda: torch.randn(4, 64, device="cuda:1"))


if sys.argv[1] == "alone":
    alone()
else:
    launch(*{"three_causes": (three_causes, 4), "barrier": (barrier, 2)}[sys.argv[1]])
