"""In the first attempt rank 1 raises and torchrun ends rank 0. In the second both hang until a file appears."""

import os
import time
from pathlib import Path

import torch

rank, attempt = int(os.environ["RANK"]), int(os.environ["TORCHELASTIC_RESTART_COUNT"])
held = torch.empty(7000 + 10 * attempt + rank, dtype=torch.uint8)
time.sleep(0.6)
Path(f"ready-{attempt}-{rank}").touch()
if (attempt, rank) == (0, 1):
    while not Path("ready-0-0").exists():
        time.sleep(0.05)
    raise RuntimeError("first attempt")
while not Path("go").exists():
    time.sleep(0.05)
