"""Small, varied models, one for each seed. Their sizes are mostly powers of two, so they often equal the batch's.

generated.py record FIRST LAST    records each at its own batch size, into a directory named as its seed
generated.py measure FIRST LAST   runs each at another batch size, and again with a limit near that peak
    generated.py peak FIRST LAST      does only the first of those
"""

import contextlib
import gc
import itertools
import json
import multiprocessing
import os
import random
import sys

import torch
import torch._dynamo  # every optimizer imports it
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

import torch_memtrace

FORK = multiprocessing.get_context("fork")


def mlp(*widths):
    layers = [each for pair in itertools.pairwise(widths) for each in (nn.Linear(*pair), nn.GELU())]
    return nn.Sequential(*layers[:-1])


class Model(nn.Module):
    """`sample` gives one sample's tensors on the host, and `forward` takes a batch of them and gives the loss."""

    def __init__(self, draw):
        super().__init__()
        self.width, self.length = draw.choice([64, 128, 192, 256, 512]), draw.choice([8, 16, 32, 35, 64, 100, 128])
        self.heads, self.vocabulary = draw.choice([2, 4, 8]), draw.choice([256, 1000, 1024, 4096])
        self.variant = draw.randrange(3)
        self.embed, self.head = nn.Embedding(self.vocabulary, self.width), nn.Linear(self.width, self.vocabulary)
        self.body = self.build(draw)

    def build(self, draw):
        return mlp(self.width, 4 * self.width, self.width)

    def sample(self):
        return (torch.zeros(self.length, dtype=torch.long),)

    def encoder(self, **options):
        return nn.TransformerEncoder(nn.TransformerEncoderLayer(self.width, self.heads, 4 * self.width, **options), 2)

    def token_loss(self, hidden, tokens):
        return F.cross_entropy(self.head(hidden).flatten(0, -2), tokens.flatten())


class BatchFirst(Model):
    def build(self, draw):
        return self.encoder(batch_first=True, norm_first=self.variant == 1)

    def forward(self, tokens):
        hidden = self.body(self.embed(tokens), src_key_padding_mask=tokens < 0 if self.variant == 2 else None)
        return self.token_loss(hidden[:, :-1], tokens[:, 1:])


class SequenceFirst(Model):
    def build(self, draw):
        return [nn.LSTM, nn.GRU][self.variant](self.width, self.width, 2) if self.variant < 2 else self.encoder()

    def forward(self, tokens):
        tokens = tokens.t().contiguous()
        hidden = self.body(self.embed(tokens))
        return self.token_loss(hidden[0] if self.variant < 2 else hidden, tokens)


class OwnAttention(Model):
    def build(self, draw):
        return nn.Linear(self.width, 3 * self.width)

    def forward(self, tokens):
        x = self.embed(tokens)
        query, key, value = (each.unflatten(-1, (self.heads, -1)).transpose(1, 2) for each in self.body(x).chunk(3, -1))
        scores = torch.einsum("bhid,bhjd->bhij", query, key) if self.variant else query @ key.mT
        future = torch.ones(self.length, self.length, dtype=torch.bool, device="cuda").triu(1)
        mixed = scores.masked_fill(future, -1e4).softmax(-1) @ value
        return self.token_loss(x + mixed.transpose(1, 2).flatten(2), tokens)


class Images(Model):
    def build(self, draw):
        self.side, width = draw.choice([16, 28, 32, 64]), self.width // 4
        middle = [nn.MaxPool2d(2), nn.Upsample(scale_factor=2), nn.ConvTranspose2d(width, width, 2, 2)][self.variant]
        norm = draw.choice([nn.BatchNorm2d(width), nn.GroupNorm(4, width), nn.InstanceNorm2d(width)])
        return nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1), norm, nn.ReLU(), middle, nn.Conv2d(width, self.width, 3, 2)
        )

    def sample(self):
        return torch.empty(3, self.side, self.side), torch.zeros((), dtype=torch.long)

    def forward(self, images, labels):
        return self.token_loss(self.body(images).mean((2, 3)), labels)


class Graphs(Model):
    """Dense, or with the nodes of all graphs in one list."""

    def sample(self):
        return torch.empty(self.length, self.width), torch.empty(self.length, self.length)

    def forward(self, nodes, adjacency):
        if self.variant == 0:
            return self.head((adjacency @ self.body(adjacency @ nodes)).sum(1)).square().mean()
        nodes = nodes.flatten(0, 1)
        source, target = torch.zeros(2, len(nodes) * (3 if self.variant == 1 else 4), dtype=torch.long).cuda()
        messages = self.body(nodes[source]).float()
        return self.head(torch.zeros_like(nodes).index_add_(0, target, messages)).square().mean()


class Experts(Model):
    """Every expert on every token, or each on its share of them."""

    def build(self, draw):
        return nn.ModuleList(mlp(self.width, 4 * self.width, self.width) for _ in range(self.heads))

    def forward(self, tokens):
        x = self.embed(tokens).flatten(0, 1)
        if self.variant == 0:
            return self.token_loss(torch.stack([expert(x) for expert in self.body], -1).mean(-1), tokens)
        mixed = torch.zeros_like(x)
        for number, expert in enumerate(self.body):
            rows = torch.arange(number, len(x), self.heads, device="cuda")
            mixed.index_add_(0, rows, expert(x[rows] if self.variant == 1 else x[number :: self.heads]).float())
        return self.token_loss(mixed, tokens)


class TwoTowers(Model):
    def build(self, draw):
        return nn.ModuleList([self.encoder(batch_first=True), mlp(300, 2048, self.width)])

    def sample(self):
        return *super().sample(), torch.empty(300)

    def forward(self, tokens, features):
        text, other = self.body[0](self.embed(tokens))[:, 0], self.body[1](features)
        if self.variant == 2:
            return F.cosine_similarity(text, other).mean()
        scores, labels = F.normalize(text) @ F.normalize(other).T, torch.arange(len(text), device="cuda")
        return F.cross_entropy(scores, labels) + (F.cross_entropy(scores.T, labels) if self.variant else 0)


class Pairs(Model):
    def sample(self):
        return (torch.empty(self.width),)

    def forward(self, features):
        z = self.body(features)[:, :32].float()
        if self.variant == 0:
            return (z[:, None] - z[None]).square().sum(-1).mean()
        if self.variant == 1:
            return (z.repeat(len(z), 1) - z.repeat_interleave(len(z), 0)).square().mean()
        views = torch.cat([z, self.body(features.flip(1))[:, :32]])
        return (views @ views.T).logsumexp(1).mean()


class Evaluated(Model):
    """Each step is followed by an evaluation of a fixed size."""

    def build(self, draw):
        self.held_out = draw.choice([50, 64, 250, 256])
        return super().build(draw)

    def forward(self, tokens):
        return self.token_loss(self.body(self.embed(tokens)), tokens)

    @torch.no_grad()
    def evaluate(self):
        self(torch.zeros(self.held_out, self.length, dtype=torch.long, device="cuda"))


class InParts(Model):
    """The loss is computed in chunks of a fixed size, in halves, or for each sample."""

    def forward(self, tokens):
        hidden = self.body(self.embed(tokens))
        rows, labels = hidden.flatten(0, 1), tokens.flatten()
        parts = [(rows.split(512), labels.split(512)), (rows.chunk(2), labels.chunk(2)), (hidden, tokens)][self.variant]
        return sum(map(self.token_loss, *parts))


FAMILIES = [BatchFirst, SequenceFirst, OwnAttention, Images, Graphs, Experts, TwoTowers, Pairs, Evaluated, InParts]


class Samples(Dataset):
    def __init__(self, model, count):
        self.model, self.count = model, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.model.sample()


def plan(seed):
    draw = random.Random(seed)
    family = FAMILIES[seed % len(FAMILIES)]
    recorded = draw.choice([1, 2, 3, 4, 8, 16, 20, 32, 64][2 * (family is Pairs) :])
    asked = draw.choice([512, 1000, 2048] if family is Pairs else [96, 200, 256, 384])
    return draw, {
        "seed": seed,
        "family": family.__name__,
        "recorded": recorded,
        "asked": asked,
        "loader": draw.random() < 0.5,
    }


def train(seed, which):
    draw, chosen = plan(seed)
    torch.backends.cudnn.enabled = chosen["family"] != "SequenceFirst"  # the simulator lacks its recurrent layers
    with torch.device("cuda"):
        model = globals()[chosen["family"]](draw)
    optimizer = draw.choice([torch.optim.AdamW, torch.optim.SGD])(model.parameters(), lr=0.1)
    autocast, size = draw.random() < 0.3, chosen[which]
    made = ([each.new_zeros(size, *each.shape) for each in model.sample()] for _ in range(3))
    for batch in DataLoader(Samples(model, 3 * size), size) if chosen["loader"] else made:
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            loss = model(*(each.cuda() for each in batch))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        getattr(model, "evaluate", int)()


def record(seed):
    os.environ["TORCH_MEMTRACE_DIR"] = str(seed)
    torch_memtrace.start()
    train(seed, "recorded")


def measure(seed, results, fraction=1.0):
    torch.cuda.set_per_process_memory_fraction(fraction)
    peak = None
    with contextlib.suppress(torch.OutOfMemoryError):
        train(seed, "asked")
        peak = torch.cuda.max_memory_allocated()
    results.put((peak, torch.cuda.get_device_properties(0).total_memory))


def in_a_child(function, *arguments):
    child = FORK.Process(target=function, args=arguments)
    child.start()
    child.join()
    assert child.exitcode == 0, arguments


gc.freeze()
results = FORK.SimpleQueue()
for seed in range(int(sys.argv[2]), int(sys.argv[3]) + 1):
    if sys.argv[1] == "record":
        in_a_child(record, seed)
        continue
    in_a_child(measure, seed, results)
    peak, total = results.get()
    if sys.argv[1] == "peak":
        print("TRUTH", json.dumps({"peak": peak}), flush=True)
        continue
    fraction = round(peak * random.Random(seed).uniform(0.85, 1.5) / total, 8)
    in_a_child(measure, seed, results, fraction)
    outcome = {"peak": peak, "fraction": fraction, "fits": results.get()[0] is not None}
    print("TRUTH", json.dumps(plan(seed)[1] | outcome), flush=True)
