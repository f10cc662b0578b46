"""Jobs whose peak holds memory that they do not need."""

import copy

import torch
from scenarios import batch, mlp, run_with_fixes, trainer, update
from torch import nn


def late_zero_grad(device, fixed):
    model, optimizer = trainer(device, torch.optim.SGD, width=2048)
    for _ in range(6):
        loss = model(batch(device, 1024, 2048)).square().mean()  # late_zero_grad
        batch(device, 8192, 2048).sum()  # a metric, which sets the peak
        update(optimizer, loss)
        if fixed:
            optimizer.zero_grad()


def idle_encoder(device, fixed):
    with torch.device(device):
        encoder = nn.Sequential(nn.Embedding(20_000, 1024), nn.Linear(1024, 1024))  # idle_encoder
    with torch.no_grad():
        prompt = encoder(torch.zeros(8, dtype=torch.long, device=device)).mean(0)
    if fixed:
        del encoder
    model, optimizer = trainer(device, width=1024)
    for _ in range(20):
        update(optimizer, model(batch(device, 4096, 1024) + prompt).square().mean())


def two_names(device, fixed):
    model, optimizer = trainer(device)
    raw = torch.randn(100_000, 256, device=device)  # two_names
    parts = {"raw": raw}
    mean = raw.mean(0)
    if fixed:
        del raw, parts
    for _ in range(6):
        update(optimizer, model(batch(device, 20_000) - mean).square().mean())


def retained_graph(device, fixed):
    model, optimizer = trainer(device, depth=8)
    for _ in range(6):
        loss = model(batch(device, 16_384)).square().mean()
        loss.backward(retain_graph=not fixed)  # retained_graph
        optimizer.step()
        optimizer.zero_grad()


def metric_with_graph(device, fixed):
    model, optimizer = trainer(device)
    for _ in range(6):
        scores = model(batch(device, 16_384))
        with torch.set_grad_enabled(not fixed):
            entropy = -(scores.softmax(1) * scores.log_softmax(1)).exp().sum()  # metric_with_graph
        update(optimizer, scores.square().mean())
        entropy.item()


@torch.no_grad()
def rebuilt_cache(device, fixed):
    def shorten(cache):
        if not fixed:
            return [layer[1:].clone() for layer in cache]
        for index in range(len(cache)):
            cache[index] = cache[index][1:].clone()
        return cache

    cache = [torch.randn(4096, 1024, device=device) for _ in range(12)]  # rebuilt_cache
    cache = shorten(cache)
    sum(layer.sum() for layer in cache)


@torch.no_grad()
def late_long_batch(device, fixed):
    """The peak is in a step that is not observed, and is too little higher to start an observation."""
    model = mlp(device)
    optimizer = torch.optim.SGD(model.parameters())
    for step in range(14):
        inputs = torch.randn(52_000 if step == 12 else 50_000, 256, device=device)  # late_long_batch
        hidden = inputs.exp()
        if fixed:
            del inputs
        (hidden.sin() * hidden.cos()).sum()
        del hidden
        optimizer.step()


def chosen_rows(device, fixed):
    head = nn.Linear(256, 8192, bias=False, device=device)
    optimizer, rows = torch.optim.SGD(head.parameters()), torch.arange(64, device=device)
    for _ in range(4):
        hidden = batch(device, 4096)
        scores = head(hidden[rows]) if fixed else head(hidden)[rows]  # chosen_rows
        update(optimizer, scores.square().mean())


def dense_labels(device, fixed):
    labels = torch.zeros(20_000, dtype=torch.long, device=device)
    targets = labels if fixed else nn.functional.one_hot(labels, 256).float()  # dense_labels
    model, optimizer = trainer(device, depth=8)
    for part in targets.split(5000):
        update(optimizer, nn.functional.cross_entropy(model(batch(device, 5000)), part))


def frozen_twice(device, fixed):
    body = mlp(device, width=2048).requires_grad_(False)
    reference = body if fixed else copy.deepcopy(body)  # frozen_twice
    head, optimizer = trainer(device, width=2048, depth=0)
    for _ in range(5):
        inputs = batch(device, 256, 2048)
        update(optimizer, (head(body(inputs)) - reference(inputs)).square().mean())


def whole_validation_set(device, fixed):
    (model, optimizer), held_out = trainer(device, width=1024), batch(device, 2048, 1024).view(32, 64, 1024)
    wide = nn.Sequential(nn.Linear(1024, 32_768), nn.ReLU(), nn.Linear(32_768, 8)).to(device)
    for _ in range(6):
        update(optimizer, model(batch(device, 256, 1024)).square().mean())
    with torch.no_grad():
        [wide(part) for part in held_out.split(1 if fixed else 32)]  # whole_validation_set
    update(optimizer, model(batch(device, 256, 1024)).square().mean())


run_with_fixes(
    late_zero_grad, idle_encoder, two_names, retained_graph, metric_with_graph, rebuilt_cache, late_long_batch,
    chosen_rows, dense_labels, frozen_twice, whole_validation_set,
)  # fmt: skip
