"""A gradient hook and a module's backward hook each add a new tensor to a list in every one of 30 steps."""

import sys

import torch
from torch import nn

with torch.device("cuda"):
    model = nn.Sequential(nn.Linear(2048, 4096), nn.ReLU(), nn.Linear(4096, 2048), nn.ReLU(), nn.Linear(2048, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
history = []


def keep_weight_gradient(gradient):
    history.append(gradient.clone())


def keep_output_gradient(module, input_gradients, output_gradients):
    history.append(output_gradients[0].abs())


model[0].weight.register_hook(keep_weight_gradient)
model[2].register_full_backward_hook(keep_output_gradient)

for _ in range(30):
    if "--fixed" in sys.argv:
        history.clear()
    x = torch.randn(2048, 2048, device="cuda")
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
