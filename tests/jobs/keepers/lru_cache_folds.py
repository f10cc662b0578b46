"""Cross-validate a classifier, training a fresh model for each fold."""

import functools
import sys

import torch
from torch import nn

FIXED = "--fixed" in sys.argv
WIDTH, CLASSES, FOLDS = 2048, 10, 20


class Fold:
    def __init__(self, index):
        self.index = index
        with torch.device("cuda"):
            self.model = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.ReLU())  # <- allocated here
            self.model.append(nn.Linear(4 * WIDTH, CLASSES))

    def count_examples(self):
        return sum(row % FOLDS != self.index for row in range(1400))

    @functools.lru_cache  # noqa: B019
    def cached_count(self):
        return self.count_examples()

    @functools.cached_property
    def own_count(self):
        return self.count_examples()

    def fit(self):
        optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        examples = self.own_count if FIXED else self.cached_count()
        for _ in range(examples // 256):
            x = torch.randn(256, WIDTH, device="cuda")
            y = torch.randint(CLASSES, (256,), device="cuda")
            loss = nn.functional.cross_entropy(self.model(x), y)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()


scores = []
for index in range(FOLDS):
    scores.append(Fold(index).fit())
print(f"mean loss {sum(scores) / FOLDS:.3f}")
print(f"allocated {torch.cuda.memory_allocated() >> 20} MiB, peak {torch.cuda.max_memory_allocated() >> 20} MiB")
