"""Jobs that run out of memory, and the fixes that advice can name. The arguments are a job's name, then NAME=VALUE."""

import sys

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

job, given = sys.argv[1], dict(each.split("=") for each in sys.argv[2:])
# The width and depth, the batch size, the rows that the loader makes of a sample, and the length in each step.
width, depth, batch, rows, lengths = {
    "first_pass": (512, 24, 16, 1, [1500] * 3),
    "second_step": (1024, 6, 8, 1, [400] * 3),
    "optimizer_step": (2048, 3, 2, 1, [16] * 3),
    "pairs": (512, 1, 4, 2, [12_000] * 3),
    "longer_batch": (512, 12, 8, 1, [700, 900, 1000, 1300]),
    "fragmented": (512, 6, 8, 1, [1200] * 4),
}[job]
batch = int(given.get("batch", batch))
if "expandable" in given:
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(1000, width)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)) for _ in range(depth)
        )

    def forward(self, tokens):
        x = self.embed(tokens)
        for layer in self.layers:
            x = x + (checkpoint(layer, x, use_reentrant=False) if "checkpoint" in given else layer(x))
        return x.square().mean()


def collate(samples):
    return {"tokens": torch.zeros(rows * len(samples), lengths[samples[0] // batch], dtype=torch.long)}


model, kept = Model().cuda(), []
optimizer = torch.optim.AdamW(model.parameters(), fused="fused" in given or None)
for step, data in enumerate(DataLoader(range(batch * len(lengths)), batch, collate_fn=collate)):
    if job == "fragmented" and step == 2:  # small tensors leave gaps that are too small for an activation
        torch.cuda.empty_cache()
        torch.empty(768 << 20, dtype=torch.uint8, device="cuda")
        kept = [torch.empty(size << 20, dtype=torch.uint8, device="cuda") for size in [62, 2] * 12][1::2]
    model(data["tokens"].cuda()).backward()
    optimizer.step()
    optimizer.zero_grad()
