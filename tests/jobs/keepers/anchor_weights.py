"""Fine-tunes with a penalty on the distance from the loaded weights, which it reads at every step."""

import tempfile
from pathlib import Path

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 10))
with tempfile.TemporaryDirectory() as directory:
    torch.save(model.state_dict(), Path(directory, "pretrained.pt"))
    anchor = torch.load(Path(directory, "pretrained.pt"))
model.load_state_dict(anchor)

optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(30):
    loss = nn.functional.cross_entropy(model(torch.randn(64, 256)), torch.randint(10, (64,)))
    drift = sum((parameter - anchor[name]).square().sum() for name, parameter in model.named_parameters())
    (loss + 0.01 * drift).backward()
    optimizer.step()
    optimizer.zero_grad()
print("drifted:", drift.item() > 0)
