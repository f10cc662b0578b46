"""A small CPU job. The tests of `memtrace diff` run it as it is and after an edit."""

import torch
from torch import nn

MIB = 1 << 20


def buffers():
    first = torch.empty(8 * MIB, dtype=torch.uint8)
    second = torch.empty(16 * MIB, dtype=torch.uint8)
    third = torch.empty(4 * MIB, dtype=torch.uint8)
    return list(locals().values()), first, second, third


model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 8))
kept = buffers()
model(torch.ones(32, 256)).sum().backward()
