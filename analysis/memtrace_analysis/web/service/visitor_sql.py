"""A visitor's SQL, within the service's limits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.result import Result
from memtrace_analysis.text import units
from memtrace_analysis.web.service.library import Library
from memtrace_analysis.web.service.opened import Opened
from memtrace_analysis.web.service.problems import Refused


def select(library: Library, opened: Opened, text: str, parameters: Mapping[str, Any] | None = None) -> Result:
    settings, stopping = library.settings, library.stopping
    try:
        with opened.connect(settings.sql_memory) as database:
            result = database.select(
                text, parameters, max_rows=settings.sql_rows, seconds=settings.sql_seconds, unwanted=stopping
            )
    except MemtraceError:
        if stopping.done():
            raise Refused(503, "The service is stopping.") from None
        raise
    if result.rows.nbytes > settings.sql_result_bytes:
        limit = units.format_size(settings.sql_result_bytes)
        raise MemtraceError(f"The result takes more than {limit}. Select less, or use `memtrace sql`.")
    return result
