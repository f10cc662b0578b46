"""Trains twelve small models one after another, and keeps them all to average their predictions."""

import torch
from torch import nn

torch.manual_seed(0)
inputs, targets = torch.randn(256, 128), torch.randn(256, 1)

members = []
for _ in range(12):
    model = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(10):
        nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        optimizer.zero_grad()
    members.append(model.eval())

with torch.no_grad():
    prediction = torch.stack([member(inputs) for member in members]).mean(0)
print("members:", len(members), "prediction:", tuple(prediction.shape))
