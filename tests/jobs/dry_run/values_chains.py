"""Runs random chains of integer and boolean ops on the GPU and on the CPU, and compares every result."""

import json
import random
import sys

import torch
from torch.nn import functional


def assign(x, index, value):
    x[index] = value
    return x


def positions(x):
    return x.long().abs() % x.shape[1]


def rows(x):
    return x[:, 0].long().abs() % len(x)


def through_empty(x, y):
    return torch.empty_like(x).index_copy_(0, torch.arange(len(x) - 1, -1, -1, device=x.device), x)


# Each takes two matrices of one shape. Those that return another such matrix extend the chain.
OPS = [
    lambda x, y: x + y,
    lambda x, y: x * 3 - y.long(),
    lambda x, y: x.long() // (y.long().abs() + 1),
    lambda x, y: x.int() % 5,
    lambda x, y: x.long() ^ (y.long() << 2),
    lambda x, y: x > y,
    lambda x, y: ~x.bool() | (y == 1),
    lambda x, y: x.to(torch.uint8).to(torch.int16),
    lambda x, y: (x.float() / 2).floor().long(),
    lambda x, y: torch.where(x > 0, y, 7),
    lambda x, y: x.masked_fill(y > 2, 1),
    lambda x, y: x.long().clamp(-3, 3),
    lambda x, y: x.cumsum(1),
    lambda x, y: x.long().cummax(0).values,
    lambda x, y: x.flip(1).roll(2, 0),
    lambda x, y: x.tril(1),
    lambda x, y: x.t().contiguous().t(),
    lambda x, y: x[:1].expand_as(x),
    lambda x, y: x.long().sort(dim=1, stable=True).indices,
    lambda x, y: x.gather(1, positions(y)),
    lambda x, y: torch.zeros_like(x, dtype=torch.long).scatter_add_(1, positions(y), x.long()),
    lambda x, y: x.long().scatter_reduce(1, positions(y), y.long(), "amax"),
    lambda x, y: x.long().index_add(0, rows(y), y.long()),
    lambda x, y: x.long().index_put((rows(y),), y.long(), accumulate=True),
    lambda x, y: x[rows(y)],
    lambda x, y: x.masked_scatter(y > 0, x.flip(0)),
    lambda x, y: assign(x.clone(), y > 1, 0),
    lambda x, y: assign(x.clone(), (slice(None), slice(1, None, 2)), y[:, 1::2]),
    lambda x, y: x.long().clone().add_(y).mul_(2),
    lambda x, y: torch.cat([x[:, 2:], y[:, :2]], 1),
    lambda x, y: torch.cat([x.t()[2:], y.t()[:2].long()]).t(),
    lambda x, y: functional.pad(x[:, 1:], (0, 1), value=1),
    lambda x, y: torch.isin(x.long(), y[0].long()),
    lambda x, y: torch.searchsorted(y[0].long().sort().values, x.long().contiguous()),
    lambda x, y: torch._foreach_add([x.long(), y.long()], 1)[1],
    through_empty,
    lambda x, y: x.sum(1),
    lambda x, y: x.any(0) & y.all(),
    lambda x, y: x.long().amax(1) - y.long().min(),
    lambda x, y: x.long().argmax(1),
    lambda x, y: x.long().topk(2).values,
    lambda x, y: x.count_nonzero(),
    lambda x, y: x.nonzero(),
    lambda x, y: torch.where(x > y)[1],
    lambda x, y: x[y > 0],
    lambda x, y: x[y[:, 0] > 0],
    lambda x, y: x.masked_select(y < 0),
    lambda x, y: x.unique(),
    lambda x, y: torch.cat([each.flatten() for each in x.long().unique(return_inverse=True, return_counts=True)]),
    lambda x, y: (x.long() % 2).unique(dim=1, return_counts=True)[1],
    lambda x, y: x.long().flatten().unique_consecutive(return_counts=True)[1],
    lambda x, y: positions(x).flatten().bincount(),
    lambda x, y: x[:, 0].repeat_interleave(rows(y)),
    lambda x, y: functional.one_hot(rows(x)),
    lambda x, y: torch.stack([x[0], y[0]]).long().diff(),
    lambda x, y: torch.arange(int(rows(x).max()) + 1, device=x.device),
    lambda x, y: torch.tril_indices(3, 4, device=x.device),
    lambda x, y: torch.tensor([x.long().equal(y.long()), x.equal(x.clone()), bool(x[0, 0])]),
    lambda x, y: torch.sparse_coo_tensor(torch.stack([rows(x), rows(y)]), x[:, 0].float()).coalesce().indices(),
]


def differences(seed):
    choices, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    shape = choices.choice([(3, 5), (8, 8), (40, 70)])
    pool = [(x, x.cuda()) for x in torch.randint(-9, 10, (3, *shape), generator=generator)]
    for op in choices.sample(OPS, 25):
        (x, gpu_x), (y, gpu_y) = choices.choices(pool, k=2)
        expected, found = op(x, y), op(gpu_x, gpu_y)
        if found.tolist() != expected.tolist():
            yield {"seed": seed, "line": op.__code__.co_firstlineno}
        elif expected.shape == shape and expected.long().abs().max() < 1000:
            pool.append((expected, found))


seeds = range(int(sys.argv[1]))
state = torch.get_rng_state()
wrong = [difference for seed in seeds for difference in differences(seed)]
with torch.inference_mode(), torch.autocast("cuda"):
    wrong += differences(-1)
print("TRUTH", json.dumps({"wrong": wrong, "used_cpu_generator": not state.equal(torch.get_rng_state())}))
