"""Traces a small model with torch.jit.trace before its first call."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2)).eval()
example = torch.randn(4, 8)

traced = torch.jit.trace(model, example)
print("nodes:", [node.kind() for node in traced.inlined_graph.nodes() if node.kind().startswith("aten::")])
print("same output:", torch.equal(traced(example), model(example)))
