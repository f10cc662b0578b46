"""Jobs that fill one GPU more than they need to."""

import torch
import torch._dynamo
import torch.distributed as dist
from forked import join, layers, run_scenarios, scenario, tell
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.fsdp import fully_shard


@scenario(ranks=3)
def two_faults(rank, fixed=False):
    """The batches of rank 1 are larger, and six process groups have the same ranks."""
    device = join(rank, "nccl")
    groups = [dist.new_group() for _ in range(1 if fixed else 6)]
    for group in groups:
        dist.all_reduce(torch.zeros(1, device=device), group=group)
    model = layers(4, 1024, device)
    for _ in range(4):
        batch = torch.randn(16_384 if rank == 1 and not fixed else 2048, 1024, device=device)
        model(batch).sum().backward()
        dist.all_reduce(model[0].weight.grad, group=groups[0])
    tell(rank, peak=torch.cuda.max_memory_allocated())
    dist.destroy_process_group()


@scenario(ranks=1)
def output_device(rank):
    """The parameters are on cuda:0, and the outputs go to cuda:2."""
    join(rank, "gloo")
    model = nn.DataParallel(nn.Linear(64, 8192, device=0), device_ids=[0, 1, 2], output_device=2)
    for _ in range(3):
        model(torch.randn(3072, 64, device=0)).log_softmax(1).mean().backward()
    tell(rank, peaks=[torch.cuda.max_memory_allocated(gpu) for gpu in range(3)])


@scenario(ranks=2)
def sharded(rank, root_only=False, no_reshard=False, no_sync=False, state_dict=False):
    """FSDP2, with a way to hold the whole model after all, or with none."""
    device = join(rank, "nccl")
    model = layers(12, 2048, "meta")
    for layer in [] if root_only else model:
        fully_shard(layer, reshard_after_forward=not no_reshard)
    fully_shard(model)
    model.to_empty(device=device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        for last in (False, True):
            model.set_requires_gradient_sync(last or not no_sync)
            model(torch.randn(8, 2048, device=device)).square().mean().backward()
        optimizer.step()
    get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=not state_dict))
    dist.destroy_process_group()


run_scenarios()
