"""Two ranks train on a GPU each, with a few things in it for questions to find. Each prints torch's own figures."""

import json
import sys

import torch
import torch.distributed as dist
from torch import nn

import torch_memtrace

MIB = 1 << 20
STEPS = 6
SPIKE_STEP = 3


def block(mebibytes, device):
    return torch.empty(mebibytes * MIB, dtype=torch.uint8, device=device)


def validate(model, batch):
    with torch.no_grad():
        outputs = model(batch)
        scores = torch.empty(200 * MIB, dtype=torch.uint8, device=batch.device)
    return outputs.shape, scores.shape


def main():
    dist.init_process_group("nccl")
    rank = dist.get_rank()
    device = torch.device("cuda", rank)
    torch.cuda.set_device(device)
    kept = []
    if rank == 1:
        kept.append(torch.empty(40 * MIB, dtype=torch.uint8, device="cuda:0"))  # misplaced
        kept.append(torch.empty(100 * MIB, dtype=torch.uint8, device=device))  # only on this rank
    dist.barrier()
    layers = {"encoder": nn.Linear(1024, 2048), "decoder": nn.Linear(2048, 512)}
    model = nn.Sequential()
    for name, layer in layers.items():
        model.add_module(name, layer.to(device))
    optimizer = torch.optim.Adam(model.parameters())
    batch = torch.empty(64, 1024, device=device)
    step_peaks = []
    for step in range(STEPS):
        torch.cuda.reset_peak_memory_stats()
        if step == SPIKE_STEP:
            torch.empty(300 * MIB, dtype=torch.uint8, device=device)  # the spike
        model(batch).sum().backward()
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad)
        optimizer.step()
        step_peaks.append(torch.cuda.max_memory_allocated())
        optimizer.zero_grad()
    torch.cuda.reset_peak_memory_stats()
    validate(model, batch)
    eval_peak = torch.cuda.max_memory_allocated()
    with torch_memtrace.region("export"):
        kept.append(block(24, device))
    dist.barrier()
    truth = {"rank": rank, "step_peaks": step_peaks, "eval_peak": eval_peak, "at_end": torch.cuda.memory_allocated()}
    truth["parameter_bytes"] = sum(parameter.nbytes for parameter in model.parameters())
    sys.stdout.write(f"TRUTH {json.dumps(truth)}\n")
    dist.destroy_process_group()
    torch_memtrace.stop()


main()
