"""Ways to reach the wrong GPU. With `fixed`, each rank does as the advice says."""

import os
import threading

import torch
import torch.distributed as dist
from forked import MIB, join, layers, run_scenarios, scenario


def work(device):
    model = layers(2, 64, device)
    for _ in range(3):
        model(torch.randn(4, 64, device=device)).sum().backward()
        dist.all_reduce(model[0].weight.grad)
    dist.destroy_process_group()


def in_thread(device, fixed):
    if fixed:
        torch.cuda.set_device(device)
    torch.zeros(1024).cuda()  # in a thread


@scenario(ranks=4)
def three_causes(rank, fixed=False):
    device = join(rank, "nccl")
    if rank == 2:
        torch.save({"weight": torch.zeros(64 * MIB // 4, device=device)}, "saved.pt")
    dist.barrier()
    if rank == 0:
        torch.load("saved.pt", map_location=device if fixed else None)
    if rank == 1:
        thread = threading.Thread(target=in_thread, args=(device, fixed))
        thread.start()
        thread.join()
    if rank == 3:
        torch.cuda.mem_get_info(device if fixed else 1)
    work(device)


@scenario(ranks=3)
def barrier(rank, fixed=False):
    """The job is given GPUs 1 to 3, so its cuda:0 is GPU 1."""
    os.environ["CUDA_VISIBLE_DEVICES"] = "1,2,3"
    device = join(rank, "nccl", set_device=fixed)
    dist.all_reduce(torch.zeros(1024, device=device))
    dist.barrier()  # on the current device
    dist.destroy_process_group()


@scenario(ranks=2)
def late(rank):
    device = join(rank, "nccl", set_device=False)
    torch.zeros(1024).pin_memory()
    torch.cuda.set_device(device)
    work(device)


@scenario(ranks=1)
def empties_cache(rank):
    join(rank, "gloo")
    torch.zeros(MIB, device="cuda:1")
    torch.cuda.empty_cache()


@scenario(ranks=1)
def alone(rank):
    """One process that was meant to leave GPU 0 to others."""
    join(rank, "gloo")
    torch.zeros(MIB, device="cuda:1")
    torch.cuda.synchronize()


run_scenarios()
