"""Models whose memory does not follow the first dimension of their input. Arguments: MODEL BATCH"""

import sys

import torch
import torch.nn.functional as F
from torch import nn


class Pairs(nn.Module):
    """Metric learning: pairwise distances by broadcasting."""

    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(300, 1024), nn.ReLU(), nn.Linear(1024, 256))

    def forward(self, batch):
        z = self.net(torch.randn(batch, 300))
        return (z[:, None] - z[None]).square().sum(-1).add(1e-6).sqrt().mean()


class Lstm(nn.Module):
    """PyTorch's word_language_model example: tokens are [sequence, batch]."""

    def __init__(self):
        super().__init__()
        self.embed, self.rnn, self.out = nn.Embedding(30000, 400), nn.LSTM(400, 600, 2), nn.Linear(600, 30000)

    def forward(self, batch):
        x = torch.randint(30000, (35, batch))
        return F.cross_entropy(self.out(self.rnn(self.embed(x))[0]).view(-1, 30000), x.view(-1))


class Experts(nn.Module):
    """Eight experts with fixed routing."""

    def __init__(self):
        super().__init__()
        self.embed, self.gate = nn.Embedding(5000, 512), nn.Linear(512, 8)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512)) for _ in range(8)
        )

    def forward(self, batch):
        t = self.embed(torch.randint(5000, (batch, 384))).flatten(0, 1)
        w, out = self.gate(t).softmax(-1), torch.zeros_like(t)
        for k, expert in enumerate(self.experts):
            ix = torch.arange(k, len(t), 8)
            out.index_add_(0, ix, expert(t.index_select(0, ix)) * w.index_select(0, ix)[:, k, None])
        return out.square().mean()


def train(name, batch):
    torch.backends.cudnn.enabled = False
    torch.set_default_device("cuda")
    model = globals()[name]()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]))
