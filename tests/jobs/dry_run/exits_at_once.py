"""Many processes that exit just after a backward pass, while autograd's device thread still waits for the GIL."""

import gc
import json
import os
import sys

import torch

gc.freeze()
statuses = []
for _ in range(int(sys.argv[1])):
    if os.fork() == 0:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        sys.setswitchinterval(1)
        torch.ones(8, device="cuda", requires_grad=True).sum().backward()
        sys.exit(0)
    statuses.append(os.waitstatus_to_exitcode(os.wait()[1]))
print("TRUTH", json.dumps(statuses))
