"""Succeeds, and ends by leaving a spawn Pool's `with` block (the default), by os.execv (`exec`) or by
os._exit(0) (`exit`).
"""

import multiprocessing
import os
import sys
import time


def work(number):
    import torch  # only where it is used: a parent that imports it too gets no error

    total = int(torch.full((256, 256), number).sum())
    time.sleep(0.5)
    return total


if __name__ == "__main__":
    ending = sys.argv[1] if sys.argv[1:] else "pool"
    if ending == "pool":
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            print(pool.map(work, range(6)))
    elif ending == "exec":
        print(work(1), flush=True)
        os.execv(sys.executable, [sys.executable, "-c", "print('second stage')"])
    elif ending == "exit":
        print(work(1), flush=True)
        os._exit(0)
