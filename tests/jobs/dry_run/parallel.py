"""parallel.py STRATEGY...: three steps with each way of splitting a model, as one rank of many. It prints the peaks."""

import gc
import json
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh


def ddp(model):
    return nn.parallel.DistributedDataParallel(model)


def fsdp(model):
    from torch.distributed.fsdp import FullyShardedDataParallel, wrap

    return FullyShardedDataParallel(model, auto_wrap_policy=wrap.ModuleWrapPolicy([nn.Linear]))


def fsdp2(model):
    from torch.distributed.fsdp import fully_shard

    for layer in model:
        fully_shard(layer)
    return fully_shard(model)


def tensor(model):
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    plan = {str(number): RowwiseParallel() if number % 2 else ColwiseParallel() for number in range(len(model))}
    return parallelize_module(model, init_device_mesh("cuda", (dist.get_world_size(),)), plan)


def pipeline(model):
    def pass_on(module, inputs, output):
        if dist.get_rank() == 0:
            dist.send(output.detach(), 1)
        elif dist.get_rank() == 1:
            dist.recv(torch.empty_like(output), 0)

    model.register_forward_hook(pass_on)
    return model


def train(strategy):
    model = strategy(nn.Sequential(*(nn.Linear(2048, 2048, device="cuda") for _ in range(4))))
    optimizer = torch.optim.AdamW(model.parameters())
    torch.cuda.reset_peak_memory_stats()
    for _ in range(3):
        model(torch.randn(512, 2048, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    return torch.cuda.max_memory_allocated()


torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
rank, size = dist.get_rank(), dist.get_world_size()
on_host = dist.new_group(backend="gloo")
dist.barrier(on_host)
names, settings, count = [None] * size, [{"seed": 1}], torch.tensor([5], device="cuda")
dist.all_gather_object(names, "node")
dist.broadcast_object_list(settings)
dist.all_reduce(count)
assert (names, settings, count.item()) == (["node"] * size, [{"seed": 1}], 5 * size)
peaks = {}
for name in sys.argv[1:]:
    peaks[name] = train(globals()[name])
    torch.cuda.synchronize()
    gc.collect()
print(f"TRUTH {json.dumps({'rank': rank, 'size': size, **peaks})}\n", end="")  # one write, for the ranks share it
dist.destroy_process_group()
