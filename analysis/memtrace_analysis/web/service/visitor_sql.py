"""A visitor's SQL, within the service's limits."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.result import Result
from memtrace_analysis.text import units
from memtrace_analysis.web.service.library import Library
from memtrace_analysis.web.service.opened import Opened
from memtrace_analysis.web.service.problems import Refused

# "from train.py:41" and "with what op" are English. Statements that will be refused count too, to be told why.
_SQL = re.compile(
    r"""\s*(?: -- | /\* | \( | select\b | (?:pivot|unpivot|summarize|describe)\s+(?:select\b|\w+\s*(?:;|$|on\b))
    | with\s+(?:recursive\s+)?\w+\s*(?:\([^)]*\)\s*)?as\b | from\s+\w+\s*(?:$|[;(]|(?:select|where|limit|order|join)\b)
    | show\s+tables\b | (?:copy|attach|install|pragma|insert|update|delete|create|drop|alter|export)\s )""",
    re.IGNORECASE | re.VERBOSE,
)


def is_sql(text: str) -> bool:
    return _SQL.match(text) is not None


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
