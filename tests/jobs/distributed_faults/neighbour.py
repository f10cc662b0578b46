"""An untraced job that holds 2 GiB of GPU 1, and meanwhile runs a traced one on GPU 1 and then on GPU 0."""

import os
import subprocess
import sys
import time

import torch
from forked import join, run_scenarios, scenario, tell


@scenario(ranks=1)
def beside(rank, apart=False):
    join(rank, "gloo")
    torch.cuda.set_device(0 if apart else 1)
    torch.zeros(1024).cuda()
    time.sleep(0.5)


if sys.argv[1:]:
    run_scenarios()
else:
    held = torch.empty(2 << 30, dtype=torch.uint8, device=1)
    tell(None, pid=os.getpid())
    traced = os.environ | {"TORCH_MEMTRACE": "1"}
    subprocess.run([sys.executable, __file__, "beside", "beside:apart"], env=traced, check=True)
