"""Ways to run out of memory on a 2 GiB GPU. The scenarios survive it, and the last job does not."""

import contextlib
import copy
import json

import torch
from scenarios import MIB, batch, mlp, run_scenario, trainer, update
from torch import nn


def block(mebibytes):
    return torch.empty(mebibytes * MIB, dtype=torch.uint8, device="cuda")


def attempt(mebibytes):
    try:
        torch.empty(mebibytes * MIB, dtype=torch.uint8, device="cuda")  # attempt
    except torch.OutOfMemoryError:
        return {"failed": True, "allocated": torch.cuda.memory_allocated(), "reserved": torch.cuda.memory_reserved()}
    return {"failed": False}


def pinned_segment(expandable):
    torch._C._accelerator_setAllocatorSettings(f"expandable_segments:{expandable}")
    block(1200)
    small = [torch.empty(20 * MIB, dtype=torch.uint8, device="cuda") for _ in range(3)]  # small
    return attempt(1200) | {"small": len(small)}


def limited():
    torch.cuda.set_per_process_memory_fraction(0.25)
    _held = block(400)
    return attempt(200)


def large_request():
    _held = block(300)
    return attempt(1700)


def smaller_batches():
    model, optimizer = trainer("cuda")
    rows, failures = 1 << 21, 0
    for _ in range(6):
        try:
            update(optimizer, model(batch("cuda", rows)).sum())
        except torch.OutOfMemoryError:
            rows, failures = rows // 2, failures + 1
    return {"failures": failures}


def surviving(job):
    with contextlib.suppress(torch.OutOfMemoryError):
        job()


def all_pairs():
    points = batch("cuda", 4096, 64)
    (points[:, None] - points[None]).norm(dim=2)


def long_sample():
    model, optimizer = trainer("cuda", depth=30)
    for length in (64, 80, 72, 30_000):
        update(optimizer, model(torch.randn(4, length, 256, device="cuda")).sum())


def bare_sequential():
    model = nn.Sequential(*(nn.Sequential(nn.Linear(256, 256), nn.GELU()) for _ in range(24))).cuda()
    model(batch("cuda", 50_000))


def copied_on_the_gpu():
    model = nn.Sequential(*(nn.Linear(4096, 4096, device="cuda") for _ in range(16)))
    model(batch("cuda", 8, 4096))
    copy.deepcopy(model.state_dict())


def crowded(rows):
    model, optimizer = trainer("cuda", depth=30)
    for samples in torch.utils.data.DataLoader(range(3 * rows), rows, collate_fn=len):
        update(optimizer, model(batch("cuda", samples)).sum())


def snapshots():
    """Each is dumped after the exception has freed the activations, as a user's would be."""
    for name, job in [
        ("full", lambda: mlp("cuda", depth=30)(batch("cuda", 100_000))),
        ("pinned", lambda: pinned_segment(False)),
    ]:
        torch.cuda.empty_cache()
        torch.cuda.memory._record_memory_history(stacks="python", clear_history=True)
        with contextlib.suppress(torch.OutOfMemoryError):
            job()
        torch.cuda.memory._dump_snapshot(f"{name}.pickle")
        torch.cuda.memory._record_memory_history(None)


def fatal(rows):
    model, optimizer = trainer("cuda", depth=30)
    update(optimizer, model(batch("cuda")).sum())
    attempt(5000)
    try:
        loss = model(batch("cuda", rows)).sum()  # fatal
    except torch.OutOfMemoryError:
        print("TRUTH", json.dumps({"scenario": "fatal", "allocated": torch.cuda.memory_allocated()}))
        raise
    update(optimizer, loss)


run_scenario("pinned_segment", pinned_segment, False)
run_scenario("limited", limited)
torch.cuda.set_per_process_memory_fraction(1.0)
run_scenario("too_large", attempt, 5000)
run_scenario("large_request", large_request)
run_scenario("smaller_batches", smaller_batches)
run_scenario("all_pairs", surviving, all_pairs)
run_scenario("long_sample", surviving, long_sample)
run_scenario("bare_sequential", surviving, bare_sequential)
run_scenario("copied", surviving, copied_on_the_gpu)
run_scenario("crowded", crowded, 49_000)
run_scenario("crowded_fixed", crowded, 24_500)
run_scenario("fits", fatal, 10_000)
snapshots()
run_scenario("pinned_segment_fixed", pinned_segment, True)
torch._C._accelerator_setAllocatorSettings("expandable_segments:False")
run_scenario("fatal", fatal, 100_000)
