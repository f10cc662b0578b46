"""DataLoader workers that pass large batches through a /dev/shm of 64 MiB, private to this job."""

import os
import subprocess
import sys
import time

if sys.argv[1:] != ["inside"]:
    mount = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    sys.exit(subprocess.run(["unshare", "-rm", "sh", "-c", mount, "sh", sys.executable, __file__, "inside"]).returncode)

import torch
from scenarios import MIB, run_scenario
from torch.utils.data import DataLoader

assert os.statvfs("/dev/shm").f_blocks * os.statvfs("/dev/shm").f_frsize == 64 * MIB


def load(mebibytes):
    loader = DataLoader([torch.zeros(mebibytes * MIB, dtype=torch.uint8)] * 8, num_workers=2, timeout=60)
    for _ in loader:  # loader
        time.sleep(0.2)


run_scenario("small_batches", load, 2)
run_scenario("nearly_full", load, 10)
run_scenario("too_small", load, 50)
