"""Take typed values from parsed input, in which anything can have any type."""

from __future__ import annotations

from typing import Any

from memtrace_analysis.importers.limits import MAX_DEVICES, MAX_TEXT_LENGTH


class Malformed(Exception):
    """A value is not what the format has in its place."""


def count(value: Any, what: str, limit: int = 1 << 62) -> int:
    if type(value) is not int or not 0 <= value < limit:
        raise Malformed(f"{what} is missing or is not a plausible number")
    return value


def size(value: Any, what: str) -> int:
    return count(value, what, 1 << 50)


def ordinal(value: Any) -> int:
    return count(value, "a device number", MAX_DEVICES)


def optional_count(value: Any, limit: int = 1 << 31) -> int | None:
    return value if type(value) is int and 0 <= value < limit else None


def text(value: Any) -> str:
    """Valid UTF-8 of bounded length; empty for anything but a string."""
    if not isinstance(value, str):
        return ""
    cut = value[:MAX_TEXT_LENGTH]
    return cut if cut.isascii() else cut.encode("utf-8", "replace").decode()


def path(value: Any) -> str:
    """As `text`, but a long one loses its middle: its start tells whose file it is, and its end which."""
    if isinstance(value, str) and len(value) > MAX_TEXT_LENGTH:
        half = (MAX_TEXT_LENGTH - 3) // 2
        value = f"{value[:half]}...{value[-half:]}"
    return text(value)


def records(value: Any, what: str) -> list[dict[Any, Any]]:
    if not isinstance(value, list) or not all(type(item) is dict for item in value):
        raise Malformed(f"{what} are not a list of dictionaries")
    return value


def mapping(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}
