import re

import memtrace_analysis


def rows(trace, sql, attempt=None, **parameters):
    """The rows of one query, as dictionaries. `trace` is a path or a job."""
    with memtrace_analysis.open(getattr(trace, "trace", trace), attempt=attempt) as opened:
        return opened.sql(sql, **parameters).rows.to_pylist()


def values(trace, sql, **parameters):
    """As `rows`, but tuples; or plain values, if there is one column."""
    found = [tuple(row.values()) for row in rows(trace, sql, **parameters)]
    return [row[0] if len(row) == 1 else row for row in found]


def memtrace_lines(job):
    """What the recorder printed, apart from the line about its first build."""
    lines = re.findall("memtrace: .*", job.stderr)  # another rank may have left a line unfinished
    return [line for line in lines if "building the probe" not in line]
