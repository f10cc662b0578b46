"""Sizes, times, ranks and untrusted text, as people read and write them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from memtrace_analysis.errors import MemtraceError
from torch_memtrace.common import sizes

_DURATIONS = (("d", 86_400e9), ("h", 3_600e9), ("min", 60e9), ("s", 1e9), ("ms", 1e6), ("µs", 1e3))
# Control characters, line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def format_size(size: float | None) -> str:
    """Three significant figures in binary units, such as `1.5 GiB`."""
    if size is None:
        return "unknown"
    value, unit = float(size), "B"
    for prefix in sizes.PREFIXES:
        if abs(value) < 1023.5:
            break
        value, unit = value / 1024, f"{prefix}iB"
    return f"{_three_figures(value)} {unit}"


def parse_size(text: str) -> int:
    try:
        return sizes.parse_size(text)
    except ValueError as error:
        raise MemtraceError(f"{text!r} is not a size: {error}.") from None


def format_duration(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return "unknown"
    unit, length = next((entry for entry in _DURATIONS if abs(nanoseconds) >= entry[1]), ("ns", 1))
    return f"{_three_figures(nanoseconds / length)} {unit}"


def format_time(ts_ns: int | None) -> str:
    """A Unix time in nanoseconds as local time, to the second."""
    if ts_ns is None:
        return "unknown"
    return datetime.fromtimestamp(ts_ns // 10**9).strftime("%Y-%m-%d %H:%M:%S")


def format_ranks(ranks: Iterable[int]) -> str:
    """Such as `0-3, 7`."""
    ranges: list[list[int]] = []
    for rank in sorted(set(ranks)):
        if ranges and ranges[-1][1] == rank - 1:
            ranges[-1][1] = rank
        else:
            ranges.append([rank, rank])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)


def name_ranks(ranks: Iterable[int]) -> str:
    """Such as `rank 1` or `ranks 0-3`."""
    distinct = set(ranks)
    return f"{'rank' if len(distinct) == 1 else 'ranks'} {format_ranks(distinct)}"


def count(number: int, noun: str) -> str:
    """Such as `1 block` or `2,048 processes`."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def is_interval(value: object) -> bool:
    return type(value).__name__ == "MonthDayNano"  # importing Arrow would slow the commands that need none


def format_interval(interval: Any) -> str:
    """An Arrow interval as SQL writes it, such as `3 days 00:01:30`."""
    seconds, fraction = divmod(abs(interval.nanoseconds), 10**9)
    clock = f"{'-' * (interval.nanoseconds < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    clock += f".{fraction:09}".rstrip("0").rstrip(".")
    dates = [count(number, unit) for number, unit in ((interval.months, "month"), (interval.days, "day")) if number]
    return " ".join(dates if dates and not interval.nanoseconds else [*dates, clock])


def plain(text: object) -> str:
    """One line that is safe for a terminal: what could move the cursor or restyle it is shown as an escape."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def _three_figures(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 99.95 else f"{value:.3g}"
