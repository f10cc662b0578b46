"""Holds 8 MiB, then 72 MiB once the file `grow` exists, and ends once `finish` does."""

import os
import time

import torch


def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.05)


first = torch.empty(8 << 20, dtype=torch.uint8)
wait_for("grow")
second = torch.empty(64 << 20, dtype=torch.uint8)
wait_for("finish")
