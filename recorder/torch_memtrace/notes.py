"""Completes the probe's rows with what only Python knows."""

import json
from collections.abc import Callable

import torch

from torch_memtrace.columns import Row
from torch_memtrace.sources import driver
from torch_memtrace.user_code import is_user_file

PHASES = ("other", "forward", "backward", "optimizer")  # as Phase in src/core.h


def _frame(row: Row) -> Row:
    frame_id, file, line, function = row
    return frame_id, file, line if line > 0 else None, function, is_user_file(file)


def _site(row: Row) -> Row:
    site_id, stack, op, phase, module, node, builds_graph, collective, region, caller, shapes = row
    path, _, module_class = (module or "").partition("\n")
    calling = json.loads(caller) if caller else (None, None, None)
    names = (path or None, module_class or None, node)
    return (
        site_id,
        stack,
        op,
        None if phase is None else PHASES[phase],
        *names,
        builds_graph,
        collective,
        region,
        *calling,
        shapes,
    )


def _oom(row: Row) -> Row:
    device, limit = row[3], None
    fraction_of = getattr(torch._C, "_cuda_getMemoryFraction", None)
    if fraction_of and (fraction := fraction_of(device)) < 1 and (capacity := driver.capacity(device)):
        limit = round(fraction * capacity)
    return *row, limit


COMPLETE: dict[str, Callable[[Row], Row]] = {"frames": _frame, "sites": _site, "ooms": _oom}
