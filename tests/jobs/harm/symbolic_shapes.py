"""Traces a Linear, with its parameters as inputs, under make_fx(tracing_mode="symbolic")."""

import torch
from torch import nn
from torch.func import functional_call
from torch.fx.experimental.proxy_tensor import make_fx

torch.manual_seed(0)
model = nn.Linear(8, 16)


def forward(parameters, batch):
    return functional_call(model, parameters, (batch,))


graph = make_fx(forward, tracing_mode="symbolic")(dict(model.named_parameters()), torch.randn(4, 8))
for node in graph.graph.find_nodes(op="placeholder"):
    sizes = node.meta["val"].shape
    print(node.name, ["symbolic" if isinstance(n, torch.SymInt) and n.node.expr.free_symbols else n for n in sizes])
