"""Turns the probe's rows into those of the schema."""

import json

from torch_memtrace.common.codes import PHASES
from torch_memtrace.environment.user_code import UserCode
from torch_memtrace.writing.batches import Row


def completed(table: str, rows: list[Row], user_code: UserCode) -> list[Row]:
    if table == "frames":
        return [
            (frame_id, file, line if line > 0 else None, function, user_code.includes(file))
            for frame_id, file, line, function in rows
        ]
    return list(map(_site, rows)) if table == "sites" else rows


def _site(row: Row) -> Row:
    site_id, stack, op, phase, module, node, builds_graph, collective, region, caller, shapes = row
    path, _, module_class = (module or "").partition("\n")
    calling = json.loads(caller) if caller else (None, None, None)
    names = (None if phase is None else PHASES[phase], path or None, module_class or None, node)
    return site_id, stack, op, *names, builds_graph, collective, region, *calling, shapes
