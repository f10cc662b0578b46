"""One process that allocates in many ways, on the device given. Each way has its own region or size."""

import copy
import gc
import pickle
import sys
import threading

import torch
import torch.fx
import truth
from torch import nn
from torch.utils.checkpoint import checkpoint

import torch_memtrace

device = sys.argv[1]


class Doubler(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2  # custom forward

    @staticmethod
    def backward(context, gradient):
        return gradient * 2


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(32, 77), nn.GELU(), nn.Linear(77, 32))
        self.register_buffer("scale", torch.ones(32))

    def forward(self, x):
        x = self.attention(x) * self.scale
        return Doubler.apply(self.mlp(x))  # mlp


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([Block(), Block()])

    def forward(self, x):
        x = self.layers[0](x)
        return checkpoint(self.layers[1], x, use_reentrant=False)


class Subclass(torch.optim.AdamW):
    def step(self):
        super().step()


def train():
    optimizer.zero_grad()
    loss = model(torch.randn(3, 5, 32, device=device)).square().mean()
    loss.backward()
    optimizer.step()  # updates


def outermost_ops(profile):
    """The profiler's own tree: each allocation's size, and the outermost operator around it."""
    found = []

    def visit(event, op):
        kind, fields = event.typed
        if kind == torch._C._profiler._EventType.Allocation and fields.alloc_size > 0 and fields.device.type == device:
            found.append([op, fields.alloc_size])
        for child in event.children:
            visit(child, op or (event.name if event.name.startswith("aten::") else None))

    for root in profile.profiler.kineto_results.experimental_event_tree():
        visit(root, None)
    return found


model = Model().to(device)
torch.optim.AdamW(model.parameters())  # gives the base class's step its hooks, so that they fire twice
optimizer = Subclass(model.parameters())
train()
with torch_memtrace.region("plain"):
    train()
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
    train()
truth.tell(
    profiler=outermost_ops(profile),
    modules=[name for name, _ in model.named_modules()],
    parameter_bytes=sum(parameter.nbytes for parameter in model.parameters()),
)

original = torch.ones(1001, dtype=torch.uint8)
copied = copy.deepcopy(original)  # deepcopy
unpickled = pickle.loads(pickle.dumps(original))  # unpickles
bare = torch.UntypedStorage(1003)  # storage

for size in range(2000, 2100):  # each function dies at once, and the next takes its address
    source = "\n" * (size - 2000) + f"torch.empty({size}, dtype=torch.uint8)"
    exec(compile(source, f"généré/訓練-{size}\udcff.py", "exec"))
for size in range(3000, 3020):
    graph = torch.fx.Graph()
    for _ in range(size - 3000):
        graph.call_function(abs, (0,))  # moves the next line down
    graph.output(graph.call_function(torch.empty, (size,), {"dtype": torch.uint8}))
    traced = torch.fx.GraphModule(nn.Module(), graph)
    traced()  # fx
    lines = traced.code.splitlines()
    truth.tell(size=size, fx_line=next(n for n, text in enumerate(lines, 1) if "torch.empty" in text))
    gc.collect(0)

with torch_memtrace.region("outer"), torch_memtrace.region("inner"):
    torch.empty(4001, dtype=torch.uint8)
    thread = threading.Thread(target=lambda: torch.empty(4002, dtype=torch.uint8))
    thread.start()
    thread.join()
truth.tell(thread=thread.native_id)

cycle = [torch.empty(4003, dtype=torch.uint8)]
cycle.append(cycle)
del cycle
gc.collect()
