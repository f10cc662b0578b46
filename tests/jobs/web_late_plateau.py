"""Two ranks that allocate early and then only wait. Rank 0 goes on for two seconds after rank 1 has exited."""

import json
import os
import time

import torch

rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
held = torch.empty(700 << 20, dtype=torch.uint8, device=rank)
time.sleep(2.5 - 2 * rank)
print("TRUTH", json.dumps({"rank": rank, "ended_ns": time.time_ns()}), flush=True)
