"""Issues every kind of collective on two ranks, and lists what it issued."""

import os
import sys
import time

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import truth
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard

import torch_memtrace

backend, rank = sys.argv[1], int(os.environ["RANK"])
device = "cuda" if backend == "nccl" else "cpu"
if backend == "nccl":
    torch.cuda.set_device(rank)
dist.init_process_group(backend)
issued = []


def floats(count):
    return torch.zeros(count, device=device)


def issue(op, count, _result):
    issued.append([op, 4 * count, sys._getframe(1).f_lineno])


issue("all_reduce", 11, dist.all_reduce(floats(11)))
issue("all_reduce", 12, dist.all_reduce(floats(12), async_op=True).wait())
issue("broadcast", 13, dist.broadcast(floats(13), 1))
issue("reduce", 14, dist.reduce(floats(14), 0))
issue("all_gather", 15, dist.all_gather([floats(15), floats(15)], floats(15)))
issue("all_gather", 16, dist.all_gather_into_tensor(floats(32), floats(16)))
issue("reduce_scatter", 34, dist.reduce_scatter_tensor(floats(17), floats(34)))
issue("all_to_all", 18, dist.all_to_all_single(floats(18), floats(18)))
issue("gather", 19, dist.gather(floats(19), [floats(19), floats(19)] if rank == 0 else None, 0))
issue("scatter", 20, dist.scatter(floats(20), [floats(20), floats(20)] if rank == 0 else None, 0))
issue("recv" if rank else "send", 21, (dist.recv if rank else dist.send)(floats(21), 1 - rank))
issue("barrier", 0, dist.barrier())
issue("all_reduce", 22, functional.all_reduce(floats(22), "sum", dist.group.WORLD) + 1)
mesh = init_device_mesh(device, (2,))
issue("all_gather", 23, DTensor.from_local(floats(23), mesh, [Shard(0)]).full_tensor())
alone = dist.new_group([1])
if rank == 1:
    issue("all_reduce", 24, dist.all_reduce(floats(24), group=alone))
truth.tell(rank=rank, issued=issued)

torch_memtrace.step()
dist.all_gather_object([None, None], {"rank": rank})  # objects
torch_memtrace.step()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(50, 10, device=device))
torch_memtrace.step()
model(floats(50)).sum().backward()  # ddp
torch_memtrace.step()
sharded = fully_shard(torch.nn.Linear(64, 8, bias=False, device=device), mesh=mesh)
sharded(floats(64)).sum().backward()  # fsdp
time.sleep(0.4)
dist.destroy_process_group()
