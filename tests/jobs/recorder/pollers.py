"""Rank 0 starts first, and so polls NVML; it is then killed while rank 1 continues."""

import os
import time
from pathlib import Path


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.05)


if os.environ["RANK"] == "1":
    wait_for("polling")

import truth

time.sleep(1.5)
if os.environ["RANK"] == "0":
    Path("polling").touch()
    wait_for("both")
    os._exit(0)
Path("both").touch()
time.sleep(1.5)
truth.tell()
