"""The least job: one product, on a GPU if there is one."""

import sys
import time

import torch
import truth

device = "cuda" if torch.cuda.is_available() else "cpu"
if "pluggable" in sys.argv:
    torch.cuda.memory.change_current_allocator(torch.cuda.memory.CUDAPluggableAllocator("./plug.so", "take", "give"))
product = torch.ones(300, 1, device=device) * torch.ones(1, 500, dtype=torch.float16, device=device)  # product
on_host = torch.ones(1234, dtype=torch.uint8)
if "history" in sys.argv:
    torch.cuda.memory._record_memory_history()
    again = product + 1
    time.sleep(0.5)
    truth.tell(history=[entry["action"] for entry in torch.cuda.memory._snapshot()["device_traces"][0]])
if "linger" in sys.argv:
    time.sleep(1)
with open("/proc/self/maps") as maps:
    truth.tell(modules=sorted(sys.modules), has_probe="/probe-" in maps.read())
