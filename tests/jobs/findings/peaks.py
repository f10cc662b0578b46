"""Jobs whose peak, or whose reserved memory, is higher than their work needs. For the simulator."""

import torch
from scenarios import MIB, batch, mlp, run_with_fixes, trainer, update
from torch import nn


def foreach(device, fixed):
    model = mlp(device, 1024, depth=11)
    optimizer = torch.optim.Adam(model.parameters(), foreach=not fixed)
    for _ in range(3):
        optimizer.zero_grad()
        model(batch(device, 4, 1024)).sum().backward()
        optimizer.step()  # foreach


@torch.no_grad()
def upcast_logits(device, fixed):
    head = nn.Linear(64, 128_000, bias=False, dtype=torch.bfloat16, device=device)
    hidden = torch.zeros(2000, 64, dtype=torch.bfloat16, device=device)
    logits = head(hidden[-1:] if fixed else hidden).float()  # upcast_logits
    logits[-1].softmax(-1)


def autotuning(device, fixed):
    torch.backends.cudnn.benchmark = not fixed
    model = nn.Sequential(nn.Conv2d(3, 8 + fixed, 3), nn.ReLU(), nn.Conv2d(8 + fixed, 8, 3)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(5):
        output = model(torch.zeros(8, 3, 64, 64, device=device))  # autotuning
        update(optimizer, output.sum())


def long_batch(device, fixed):
    model, optimizer = trainer(device, depth=8)
    for step in range(20):
        loss = model(batch(device, 20_000 if step == 13 and not fixed else 1000)).sum()  # long_batch
        update(optimizer, loss)


def distances(device, fixed, count=512):
    model, optimizer = trainer(device)
    for _ in range(6):
        points = model(batch(device, count))
        update(optimizer, points.sum())
        with torch.no_grad():
            for part in points.split(4 if fixed else count):
                (part[:, None] - points).sum(-1)  # distances


def few_distances(device, fixed):
    distances(device, fixed, 256)


def side_stream(device, fixed):
    side = torch.cuda.Stream()
    for _ in range(40):
        chunk = torch.empty(32 * MIB, dtype=torch.uint8, device=device)  # side_stream
        if fixed:
            torch.cuda.current_stream().wait_stream(side)
        else:
            chunk.record_stream(side)
        del chunk
    torch.cuda.synchronize()
    torch.empty(1, device=device)


@torch.no_grad()
def graph_per_shape(device, fixed):
    model, graphs = mlp(device), {}
    for rows in range(2000, 2040):
        rows = 2048 if fixed else rows
        if rows not in graphs:
            inputs, graph = batch(device, rows), torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                output = model(inputs).softmax(-1)  # graph_per_shape
            graphs[rows] = graph, inputs, output
        graphs[rows][0].replay()
    return {"pools": len({segment["segment_pool_id"] for segment in torch.cuda.memory_snapshot()} - {(0, 0)})}


def pinned_rounding(device, fixed):
    global pinned  # in use to the end
    pinned = None
    torch.accelerator.empty_host_cache()
    pinned = torch.empty(512 * MIB + (0 if fixed else 4096), dtype=torch.uint8, pin_memory=True)  # pinned_rounding
    return {"asked": pinned.nbytes, "granted": torch.cuda.host_memory_stats()["allocated_bytes.current"]}


def pinned_cache(device, fixed):
    global pinned
    pinned = None
    torch.accelerator.empty_host_cache()
    for size in (128, 256, 512):
        torch.empty(size * MIB, dtype=torch.uint8, pin_memory=True)  # pinned_cache
    if fixed:
        torch.accelerator.empty_host_cache()
    return {"held": torch.cuda.host_memory_stats()["allocated_bytes.current"]}


run_with_fixes(
    foreach,
    upcast_logits,
    autotuning,
    long_batch,
    distances,
    few_distances,
    side_stream,
    graph_per_shape,
    pinned_rounding,
    pinned_cache,
)
