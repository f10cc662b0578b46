"""Holds 8 MiB on a GPU, then 72 MiB once the file `grow` exists, and waits to be killed."""

import os
import time

import torch

first = torch.empty(8 << 20, dtype=torch.uint8, device="cuda")
while not os.path.exists("grow"):
    time.sleep(0.05)
second = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
time.sleep(600)
