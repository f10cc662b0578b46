"""One GELU instance serves a narrow and a wide block, and a student is trained against a teacher of the same class."""

import torch
from torch import nn


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        activation = nn.GELU()
        self.narrow = nn.Sequential(nn.Linear(1024, 256), activation)
        self.wide = nn.Sequential(nn.Linear(256, 16384), activation)
        self.head = nn.Linear(16384, 10)

    def forward(self, x):
        return self.head(self.wide(self.narrow(x)))


with torch.device("cuda"):
    student, teacher = Network(), Network().requires_grad_(False)
optimizer = torch.optim.AdamW(student.parameters())

for _ in range(4):
    x = torch.randn(4096, 1024, device="cuda")
    with torch.no_grad():
        target = teacher(x)
    nn.functional.mse_loss(student(x), target).backward()
    optimizer.step()
    optimizer.zero_grad()
