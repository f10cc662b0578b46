"""For each argument SEED:SETTINGS, a forked child makes random requests, and says what is held after each."""

import json
import multiprocessing
import os
import random
import sys

import torch

import torch_memtrace

MIB = 1 << 20


def request(chance):
    """Sizes gather around the allocator's boundaries."""
    near = chance.choice([512, 40_000, MIB, MIB, 3 * MIB, 10 * MIB, 20 * MIB, 33 * MIB, 70 * MIB])
    return max(near + chance.choice([0, 0, -1, 1, chance.randint(-near, near // 2)]), 1)


def run_scenario(seed, has_pool):
    chance, live, log = random.Random(seed), {}, []
    streams = [torch.cuda.default_stream(), torch.cuda.Stream()]
    pool = torch.cuda.MemPool() if has_pool else None
    for number in range(600):
        roll = chance.random()
        if roll < 0.01:
            action = ["empty"]
            torch.cuda.empty_cache()
        elif (roll < 0.4 and live) or sum(map(len, live.values())) > 260 * MIB:
            action = ["free", chance.choice(list(live))]
            if chance.random() < 0.1:
                action[0] = "defer"
                live[action[1]].record_stream(torch.cuda.Stream())
            del live[action[1]]
        else:
            action = ["allocate", number, request(chance), int(chance.random() < 0.2), 0]
            with torch.cuda.stream(streams[action[3]]):
                if pool and chance.random() < 0.1 and action[2] < 5 * MIB:
                    action[4] = 1
                    with torch.cuda.use_mem_pool(pool):
                        live[number] = torch.empty(action[2], dtype=torch.uint8, device="cuda")
                else:
                    try:
                        live[number] = torch.empty(action[2], dtype=torch.uint8, device="cuda")
                    except torch.OutOfMemoryError:
                        log.append([action, None, None])
                        break
        log.append([action, torch.cuda.memory_allocated(), torch.cuda.memory_reserved()])
    free, total = torch.cuda.mem_get_info()
    stats = torch.cuda.memory_stats()
    return {
        "log": log,
        "segments": sorted(segment["total_size"] for segment in torch.cuda.memory_snapshot()),
        "room": free + torch.cuda.memory_reserved(),
        "total": total,
        **{name: stats[name] for name in ("num_alloc_retries", "allocated_bytes.all.peak", "reserved_bytes.all.peak")},
    }


def record(scenario):
    seed, _, settings = scenario.partition(":")
    os.environ.update(TORCH_MEMTRACE_DIR=f"runs/{scenario}", PYTORCH_CUDA_ALLOC_CONF=settings)
    torch.cuda.memory._set_allocator_settings(settings)
    torch_memtrace.start()
    if "garbage" in settings:
        torch.cuda.set_per_process_memory_fraction(0.5)
    print(
        "TRUTH",
        json.dumps({"scenario": scenario} | run_scenario(int(seed), has_pool=not settings and seed == "1")),
        flush=True,
    )


for each in sys.argv[1:]:
    child = multiprocessing.get_context("fork").Process(target=record, args=(each,))
    child.start()
    child.join()
