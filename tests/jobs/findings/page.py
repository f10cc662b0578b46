"""Jobs for the page, on two GPUs of 8 GiB. The last scenario ends at an OOM."""

import contextlib
import json

import torch
from scenarios import MIB, batch, run_scenario, update
from torch import nn

import torch_memtrace


class Split(nn.Module):
    """The weights are mostly on GPU 0, and the activations on GPU 1."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(200_000, 512, device="cuda:0")
        wide = [(nn.Linear(512, 2048, device="cuda:1"), nn.Linear(2048, 512, device="cuda:1")) for _ in range(8)]
        self.blocks = nn.Sequential(*(nn.Sequential(up, nn.GELU(), down) for up, down in wide))

    def forward(self, tokens):
        return self.blocks(self.embed(tokens).to("cuda:1"))


def two_gpus(size):
    torch.cuda.reset_peak_memory_stats(1)
    model = Split()
    optimizer = torch.optim.AdamW(model.parameters())
    try:
        for _ in range(3):
            model(torch.randint(200_000, (size, 512)).to("cuda:0")).pow(2).mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    except torch.OutOfMemoryError:
        return {"fits": False}
    return {"fits": True, "second_peak": torch.cuda.max_memory_allocated(1)}


def block(mebibytes):
    return torch.empty(mebibytes * MIB, dtype=torch.uint8, device="cuda")


def layers(count, width):
    model = nn.Sequential(*(nn.Linear(width, width, device="cuda") for _ in range(count)))
    return model, torch.optim.SGD(model.parameters(), lr=0.1)


def twelve_layers(width):
    model, optimizer = layers(12, width)
    for _ in range(2):
        update(optimizer, model(batch("cuda", 8192, width)).sum())


def views():
    """The scan that sees the most of the leak is neither the largest nor the last."""
    (model, optimizer), kept = layers(2, 256), []
    for _ in range(30):
        output = model(batch("cuda", 65_536))
        update(optimizer, output.sum())
        kept.append(output.detach()[0])
    torch_memtrace.census()
    before = torch.cuda.memory_allocated()
    kept.clear()
    freed = before - torch.cuda.memory_allocated()
    _other = block(4000)
    torch_memtrace.census()
    return {"freed": freed}


def fragment():
    large = [block(900) for _ in range(8)]
    del large
    pairs = [(block(30), block(870)) for _ in range(8)]
    _small = [pair[0] for pair in pairs]
    del pairs
    try:
        block(2000)
    except torch.OutOfMemoryError:
        print("TRUTH", json.dumps({"scenario": "three_ooms", "fragmented": torch.cuda.memory_allocated()}))


def three_ooms():
    """It survives a request that is too large and then a fragmented cache, and dies of a leak."""
    with contextlib.suppress(torch.OutOfMemoryError):
        block(9000)
    fragment()
    torch.cuda.empty_cache()
    (model, optimizer), kept = layers(3, 256), []
    while True:
        output = model(batch("cuda", 300_000))
        update(optimizer, output.sum())
        kept.append(output.detach())


for size in (8, 92, 104, 128):
    run_scenario(f"batch_{size}", two_gpus, size)
run_scenario("narrow", twelve_layers, 256)
run_scenario("wide", twelve_layers, 512)
run_scenario("views", views)
run_scenario("three_ooms", three_ooms)
