"""A parent with a large index forks a short-lived worker, and then fills a large lru_cache."""

import functools
import json
import multiprocessing
import resource

import psutil
import torch

before = psutil.Process().memory_info().rss
index = [{"id": number, "box": [number, number, 1, 1]} for number in range(500_000)]
heap_bytes = psutil.Process().memory_info().rss - before
model = None


def task():
    global model
    model = torch.nn.Linear(1024, 1024)
    model(torch.ones(8, 1024))


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 50_000

    @functools.lru_cache(maxsize=100_000)  # noqa: B019
    def __getitem__(self, number):
        return torch.full((64,), float(number))


faults = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
worker = multiprocessing.get_context("fork").Process(target=task)
worker.start()
worker.join()
faults = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt - faults
print("TRUTH", json.dumps({"heap": heap_bytes, "touched": faults * resource.getpagesize(), "worker": worker.pid}))
del index
data = Samples()
for _ in torch.utils.data.DataLoader(data, 1000):
    pass
