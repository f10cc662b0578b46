"""Seeded odd sizes on several streams, with empty_cache, pools and OOMs. CUDA is first used from C++."""

import contextlib
import random
import sys

import torch
import truth

choose = random.Random(int(sys.argv[1]))
first = torch.ops.aten.empty([1_234_567], dtype=torch.uint8, device=torch.device("cuda", 0))  # from C++
torch.cuda.set_per_process_memory_fraction((400 << 20) / torch.cuda.get_device_properties(0).total_memory)
streams = [torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()]
pool = torch.cuda.MemPool() if "pool" in sys.argv else None
live = []
for _ in range(3000):
    action = choose.random()
    if action < 0.52:
        size = choose.randint(1, choose.choice([600, 1 << 20, 12 << 20, 90 << 20]))
        in_pool = torch.cuda.use_mem_pool(pool) if pool and size < 600 else contextlib.nullcontext()
        with contextlib.suppress(torch.OutOfMemoryError), torch.cuda.stream(choose.choice(streams)), in_pool:
            live.append(torch.empty(size, dtype=torch.uint8, device="cuda"))  # random
    elif action < 0.60 and live:
        choose.choice(live).record_stream(choose.choice(streams))
    elif action < 0.99 and live:
        live.pop(choose.randrange(len(live)))
    else:
        torch.cuda.empty_cache()
truth.tell(allocator=truth.allocator(), reserved=torch.cuda.memory_reserved())
