"""Runs a script with its ranks forked, so that torch is imported once and not by each of them.

python forking.py SCRIPT [ARGUMENT...]

With FORKED_RANKS set, it starts that many ranks as torchrun would. Otherwise the script's own mp.spawn forks.
"""

import functools
import gc
import os
import runpy
import sys

gc.set_threshold(1_000_000)  # imports make no garbage
import torch.multiprocessing as mp

gc.freeze()
gc.set_threshold(700)


def main(rank=None):
    if rank is not None:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    runpy.run_path(sys.argv[0], run_name="__main__")


mp.spawn = functools.partial(mp.start_processes, start_method="fork")
del sys.argv[0]
sys.path[0] = os.path.dirname(sys.argv[0])
if ranks := os.environ.get("FORKED_RANKS"):
    os.environ.update(WORLD_SIZE=ranks, LOCAL_WORLD_SIZE=ranks)
    mp.spawn(main, nprocs=int(ranks))
else:
    main()
