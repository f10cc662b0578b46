"""Adds a layer to the model and the optimizer every five steps, on purpose, and trains them all."""

import torch
from torch import nn

torch.manual_seed(0)
inputs, targets = torch.randn(64, 512), torch.randn(64, 512)
model = nn.Sequential(nn.Linear(512, 512))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)

for step in range(60):
    if step and step % 5 == 0:
        layer = nn.Sequential(nn.ReLU(), nn.Linear(512, 512))
        model.append(layer)
        optimizer.add_param_group({"params": layer.parameters()})
    nn.functional.mse_loss(model(inputs), targets).backward()
    optimizer.step()
    optimizer.zero_grad()
print("layers:", len(model))
