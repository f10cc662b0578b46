"""Runs an untraced job on GPU 1, and beside it a traced one. With `apart`, the traced job takes GPU 0."""

import os
import subprocess
import sys

OTHER = "import torch; x = torch.empty(2 << 30, dtype=torch.uint8, device=1); print(flush=True); input()"
OURS = "import sys, time, torch; torch.cuda.set_device(int(sys.argv[1])); x = torch.zeros(1024).cuda(); time.sleep(1)"

untraced = os.environ | {"TORCH_MEMTRACE": "0"}
with subprocess.Popen([sys.executable, "-c", OTHER], env=untraced, stdin=-1, stdout=-1) as other:
    other.stdout.readline()
    print("TRUTH", other.pid)
    subprocess.run([sys.executable, "-c", OURS, "0" if "apart" in sys.argv else "1"], check=True)
    other.communicate(b"\n")
