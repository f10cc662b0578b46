"""A small DDP job that resumes from a checkpoint, and wastes memory in doing so.

    TORCH_MEMTRACE=1 torchrun --standalone --nproc-per-node 2 samples/train_ddp.py [--fixed]

With a GPU for each rank, torch.load puts every rank's copy of a frozen table on GPU 0, where it was saved. Without,
the job runs on gloo and every rank reads a private copy into host RAM. --fixed maps the file instead, and says where
its tensors go.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

WORDS, WIDTH = 131_072, 256


def train(device, checkpoint, fixed):
    options = {"map_location": device, "mmap": True} if fixed else {}
    table = torch.load(checkpoint, **options)["table"].to(device)
    model = nn.Sequential(nn.Linear(WIDTH, 512), nn.ReLU(), nn.Linear(512, 10)).to(device)
    model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(20):
        words, labels = torch.randint(WORDS, (64,)).to(device), torch.randint(10, (64,)).to(device)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(nn.functional.embedding(words, table)), labels).backward()
        optimizer.step()


def main(fixed):
    on_gpus = torch.cuda.device_count() >= max(2, int(os.environ["LOCAL_WORLD_SIZE"]))
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpus else torch.device("cpu")
    if on_gpus:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpus else "gloo")
    checkpoint = Path(f"checkpoint-{os.getppid()}.pt")
    if dist.get_rank() == 0:
        torch.save({"table": torch.randn(WORDS, WIDTH, device=device)}, checkpoint)
    dist.barrier()
    try:
        train(device, checkpoint, fixed)
    finally:
        checkpoint.unlink(missing_ok=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fixed", action="store_true")
    fixed = parser.parse_args().fixed
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun --standalone --nproc-per-node 2")
    main(fixed)
