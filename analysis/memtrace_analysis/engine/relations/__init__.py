"""Every name that a query can use: those that queries/ defines, and the sources from which they all derive."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

import pyarrow as pa

from memtrace_analysis.engine.database import Database, Source
from memtrace_analysis.engine.definitions import Definition, definitions
from memtrace_analysis.engine.relations import recorded, summarised
from memtrace_analysis.engine.workspace import Workspace
from memtrace_analysis.readers.runs import Run
from torch_memtrace import schema

_INSTANT = pa.struct({"process_id": pa.int32(), "device": pa.string(), "ts_ns": pa.int64(), "seq": pa.int64()})
_CHOSEN = pa.schema({"instants": pa.list_(_INSTANT)})  # one row, which is NULL unless Database.at chose some


@contextlib.contextmanager
def open_database(run: Run, scheduler: str | None = None, *, use_cache: bool = True) -> Iterator[Database]:
    with contextlib.closing(Workspace(run, scheduler, use_cache)) as workspace, Database(workspace, of(run)) as opened:
        yield opened


def of(run: Run) -> dict[str, Definition | Source]:
    return {
        **definitions(),
        # A table that was not recorded is empty, and has the same columns.
        **{f"_raw_{table}": Source(functools.partial(recorded.table, table)) for table in schema.TABLES},
        **recorded.events(run),
        "_processes": Source(recorded.processes),
        "_facts": Source(recorded.facts),
        "_launcher_notes": Source(lambda database: recorded.launcher_notes(database.run)),
        "_user_package_files": Source(
            lambda _: pa.table({"file": pa.array(run.user_package_files, pa.string())}), is_cached=False
        ),
        # These are cached for each task, and so not again as whole tables.
        **{name: Source(functools.partial(summarised.summary, name), is_cached=False) for name in summarised.SUMMARIES},
        "_gaps": Source(summarised.gaps),
        "_blocks_in_gaps": Source(summarised.blocks_in_gaps, is_cached=False),
        "_gap_windows": Source(summarised.gap_windows),
        "_shared_peaks": Source(summarised.shared_peaks),
        "_chosen_instants": Source(
            lambda database: pa.table([[database.instants]], schema=_CHOSEN), follows_instants=True
        ),
        "_moment_frees": Source(summarised.moment_frees, follows_instants=True),
    }
