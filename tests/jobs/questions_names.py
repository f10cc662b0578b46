"""Serves five requests with two models whose parts have like names, and keeps each result."""

import json

import torch
from torch import nn

MIB = 1 << 20


class AutoEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(1024, 512, bias=False)
        self.pool = nn.Linear(512, 512, bias=False)
        self.decoder = nn.Linear(512, 4096, bias=False)

    def forward(self, x):
        return self.decoder(self.pool(self.encoder(x)))


def pool():
    return torch.empty(48 * MIB, dtype=torch.uint8, device="cuda")


with torch.device("cuda"):
    text_encoder = nn.Sequential(nn.Embedding(2048, 1024), nn.Linear(1024, 1024, bias=False))
    vae = AutoEncoder()
scratchpad, results, starts, peaks = pool(), [], [], []
for length in (64, 64, 256, 64, 128):
    ids = torch.zeros(4, length, dtype=torch.long, device="cuda")
    starts.append(torch.cuda.memory_allocated())
    torch.cuda.reset_peak_memory_stats()
    with torch.no_grad():
        results.append(vae(text_encoder(ids)))
    peaks.append(torch.cuda.max_memory_allocated())
truth = {"starts": starts, "peaks": peaks, "results": sum(result.nbytes for result in results)}
for name, model in (("text_encoder", text_encoder), ("vae", vae), ("encoder", vae.encoder)):
    truth[name] = sum(parameter.nbytes for parameter in model.parameters())
print("TRUTH", json.dumps(truth))
