"""FSDP2, with a way to hold the whole model after all, or with none."""

import sys

import torch
import torch._dynamo
import torch.distributed as dist
from forked import join, launch, layers, tell
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.fsdp import fully_shard

FAULT = sys.argv[1]


def main(rank):
    device = join(rank, "nccl")
    model = layers(12, 2048, "meta")
    if FAULT != "root_only":
        for layer in model:
            fully_shard(layer, reshard_after_forward=FAULT != "no_reshard")
    fully_shard(model)
    model.to_empty(device=device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(6):
        optimizer.zero_grad()
        for last in (False, True):
            model.set_requires_gradient_sync(last or FAULT != "no_sync")
            model(torch.randn(8, 2048, device=device)).square().mean().backward()
        optimizer.step()
    options = StateDictOptions(full_state_dict=True, cpu_offload=FAULT != "state_dict")
    get_model_state_dict(model, options=options)
    tell(rank=rank, peak=torch.cuda.max_memory_allocated())
    dist.destroy_process_group()


launch(main, 2)
