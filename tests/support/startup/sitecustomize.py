"""Spares a test's job the collector's passes over torch's own objects, which take a third of a short job's time."""

import atexit
import gc
import sys


def _set_aside_what_torch_imports(phase, _):
    if phase == "stop" and getattr(getattr(sys.modules.get("torch"), "__spec__", None), "_initializing", False):
        gc.freeze()


gc.callbacks.append(_set_aside_what_torch_imports)
atexit.register(gc.freeze)  # the first to be registered runs last
