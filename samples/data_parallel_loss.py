"""Under DataParallel with the loss outside the model, one GPU fills up long before the others.

    TORCH_MEMTRACE=1 python samples/data_parallel_loss.py [--first-gpu N] [--fixed]

Uses every GPU, and needs two. --fixed computes the loss in the replicas.
"""

import argparse

import torch
from torch import nn
from torch.nn.functional import cross_entropy

WORDS = 20_000


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(128, WORDS)

    def forward(self, features, labels=None):
        logits = self.head(features)
        return logits if labels is None else cross_entropy(logits, labels).reshape(1)


def train(gpus, fixed):
    torch.cuda.set_device(gpus[0])
    model = nn.DataParallel(Tagger().cuda(), device_ids=gpus)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(4):
        features, labels = torch.randn(4096, 128).cuda(), torch.randint(WORDS, (4096,)).cuda()
        if fixed:
            loss = model(features, labels).mean()
        else:
            logits = model(features)
            loss = cross_entropy(logits, labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    for gpu in sorted(gpus):
        print(f"cuda:{gpu} peaked at {torch.cuda.max_memory_allocated(gpu):,} bytes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--first-gpu", type=int, default=1, help="the GPU that holds the model (default 1)")
    options, count = parser.parse_args(), torch.cuda.device_count()
    if count < 2:
        parser.error("this needs two GPUs; `python -m memtrace_simulator` simulates them")
    train([(options.first_gpu + offset) % count for offset in range(count)], options.fixed)
