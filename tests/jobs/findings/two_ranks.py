"""Two CPU ranks: DDP's buckets, a pipeline's outputs, and leaks on one rank and on both."""

import os

import torch
import torch.distributed as dist
from scenarios import batch, mlp, run_scenario, update
from torch import nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

import torch_memtrace

RANK = int(os.environ["RANK"])
# The profiler remembers the size of a block that is freed after it stops, and charges it to the next at that address.
PROFILED = []


def buckets(as_view):
    # The first broadcast's buffer would set the peak whenever gloo's thread is late in freeing it.
    options = {"gradient_as_bucket_view": as_view, "init_sync": False}
    model = nn.parallel.DistributedDataParallel(mlp("cpu", 512, 7), **options)  # buckets
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with torch.profiler.profile(profile_memory=True) as profile:
        for _ in range(3):
            update(optimizer, model(batch("cpu", 4, 512)).square().mean())
    PROFILED.append(model)
    held = sum(event.self_cpu_memory_usage for event in profile.events())
    return {"trainable": sum(weight.nbytes for weight in model.parameters()), "held": held, "rank": RANK}


def leaking(ranks):
    model, kept = nn.parallel.DistributedDataParallel(mlp("cpu", 64)), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(20):
        update(optimizer, model(batch("cpu", 4, 64)).square().mean())
        if RANK in ranks:
            kept.append(torch.ones(1 << 20))  # leaking


def pipeline(return_outputs):
    layer = nn.Linear(16, 8192 if RANK else 16)
    schedule = Schedule1F1B(PipelineStage(layer, RANK, 2, torch.device("cpu")), 32, lambda output, _: output.mean())
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.01)
    inputs = () if RANK else (batch("cpu", 512, 16),)
    for _ in range(3):
        schedule.step(*inputs, target=torch.zeros(512), return_outputs=return_outputs)  # pipeline
        optimizer.step()


torch_memtrace.stop()
dist.init_process_group("gloo")
run_scenario("buckets", buckets, False)
run_scenario("buckets_fixed", buckets, True)
run_scenario("leaking_on_one", leaking, [1])
run_scenario("leaking_on_both", leaking, [0, 1])
run_scenario("pipeline", pipeline, True)
run_scenario("pipeline_fixed", pipeline, False)
dist.destroy_process_group()
