"""Runs a sample with its ranks forked, so that torch is imported once and not by each of them.

python forking.py SAMPLE [ARGUMENT...]
"""

import functools
import os
import runpy
import sys

import torch._dynamo  # the first optimizer would import it
import torch.multiprocessing

torch.multiprocessing.spawn = functools.partial(torch.multiprocessing.start_processes, start_method="fork")
del sys.argv[0]
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")
