"""Four ranks train until told otherwise. Rank 2 leaks. Once the file `hang` exists, rank 1 stops, and the others wait.

Before each collective, a rank writes what PyTorch says of its memory to the file `truth-RANK`.
"""

import json
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

WIDTH, BATCH = 1024, 256


def work(rank):
    dist.init_process_group("gloo", rank=rank, world_size=4)
    torch.cuda.set_device(rank)
    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH, device="cuda") for _ in range(8)))
    optimizer, kept = torch.optim.Adam(model.parameters()), []
    for step in range(1, 2000):
        optimizer.zero_grad()
        output = model(torch.ones(BATCH, WIDTH, device="cuda"))
        output.sum().backward()
        optimizer.step()
        if rank == 2:
            kept.append(output.detach().clone())
        truth = {
            "pid": os.getpid(),
            "step": step,
            "allocated_bytes": torch.cuda.memory_allocated(),
            "reserved_bytes": torch.cuda.memory_reserved(),
            "peak_allocated_bytes": torch.cuda.max_memory_allocated(),
        }
        truth["free_bytes"], truth["capacity_bytes"] = torch.cuda.mem_get_info()
        Path(f"truth-{rank}").write_text(json.dumps(truth))
        if rank == 1 and os.path.exists("hang"):
            time.sleep(300)
        dist.all_reduce(torch.zeros(1))
        time.sleep(0.1)


if __name__ == "__main__":
    torch.optim.Adam([torch.zeros(1)])  # its imports take seconds, which the ranks then share
    ranks = [torch.multiprocessing.get_context("fork").Process(target=work, args=(rank,)) for rank in range(4)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
