"""Scenes in which values pass through NCCL, with real peers or as the last rank alone."""

import os

import torch
import torch.distributed as dist
import values_scenes
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard, init_device_mesh

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
rank, size = dist.get_rank(), dist.get_world_size()


def scene_token_counts():
    totals = [torch.tensor([step + rank]).cuda() for step in range(50)]
    for total in totals:
        dist.all_reduce(total)
        dist.all_reduce(total.clone(), dist.ReduceOp.MAX)
    return torch.cat(totals).tolist()


def scene_gathered():
    objects, parts = [None] * size, [torch.empty(2, dtype=torch.long, device="cuda") for _ in range(size)]
    dist.all_gather_object(objects, "x" * (1 + rank))
    dist.all_gather(parts, torch.tensor([rank, 7]).cuda())
    return objects, torch.stack(parts).tolist()


def scene_broadcast():
    seed = torch.tensor(10 + rank).cuda()
    dist.broadcast(seed, 0)
    return seed.item()


def scene_received():
    length = torch.tensor([10 + rank]).cuda()
    if rank == 0:
        return dist.send(length, 1) and None
    dist.recv(length, 0)
    return length.item()  # size


def scene_dtensor():
    tokens = DTensor.from_local(torch.tensor([1, 0, 2]).cuda(), init_device_mesh("cuda", (size,)), [Shard(0)])
    return (tokens > 0).sum().full_tensor().item()


def scene_data_parallel():
    def layers():
        return torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.BatchNorm1d(64)).cuda()

    unused = torch.nn.parallel.DistributedDataParallel(layers(), find_unused_parameters=True)
    for model in (torch.nn.parallel.DistributedDataParallel(layers()), unused, fully_shard(layers())):
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(3):
            model(torch.ones(8, 64).cuda()).sum().backward()
            optimizer.step()
        assert len(optimizer.state) == 4


values_scenes.run(globals())
dist.destroy_process_group()
