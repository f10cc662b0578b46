"""Imports pytest, runs no test, and dies of a ValueError."""

import pytest  # noqa: F401  (as a library's testing helpers do)
import torch

model = torch.nn.Linear(8, 2)
model(torch.ones(4, 8)).sum().backward()
print("about to fail", flush=True)
raise ValueError("the batch has no labels")
