"""Counts the backward passes after which a callback's tensor was still alive, on one core."""

import os
import weakref

import torch

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
late = 0
for _ in range(50):
    kept = [torch.ones(8, device="cuda")]
    reference, source = weakref.ref(kept[0]), torch.ones(8, device="cuda", requires_grad=True)
    engine = torch.autograd.Variable._execution_engine
    source.register_hook(lambda _, kept=kept, engine=engine: engine.queue_callback(lambda tensor=kept.pop(): None))  # noqa: B008
    source.sum().backward()
    late += reference() is not None
print("TRUTH", late)
