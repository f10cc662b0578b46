"""Creates a context on each of five GPUs in a different way, most of them without allocating there."""

import threading
import time

import torch
import truth

torch.cuda.init()
torch.cuda.get_device_properties(5)  # creates none
pinned = torch.ones(3000, dtype=torch.uint8).pin_memory()  # pins
torch.cuda.mem_get_info(1)  # asks
thread = threading.Thread(target=lambda: torch.cuda.set_device(2))  # sets
thread.start()
thread.join()
weight = torch.ones(10, device="cuda:3", requires_grad=True)  # allocates
torch.cuda.synchronize(4)  # waits
(weight[None] @ weight[:, None]).backward()
time.sleep(0.6)
truth.tell(thread=thread.native_id, pinned=torch.cuda.host_memory_stats())
