"""Find IP addresses in free text, also where they touch a word or were made into part of an identifier."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from collections.abc import Iterator

_NUMBERS = re.compile(r"\d+(?:[._-]\d+){3,}")
_DATE = re.compile(r"20\d\d(?:[_-]\d\d){3,5}")
_GROUPS = {mark: re.compile(rf"(?:[0-9a-f]{{0,4}}{mark}){{2,}}[0-9a-f]{{0,4}}", re.IGNORECASE) for mark in ":_-"}
# How the addresses that name a machine begin: global, link-local and site-local ones.
_ROUTABLE = re.compile(r"(?:[23][0-9a-f]{3}|f[cd][0-9a-f]{2}):.*:|fe80::", re.IGNORECASE)
_LARGEST_INDEX = 31  # in layers.3.0.1.2 the numbers count modules


def find_addresses(text: str) -> Iterator[tuple[int, int]]:
    """Where each begins and ends."""
    yield from (match.span() for match in _NUMBERS.finditer(text) if _has_ipv4(match))
    for mark, groups in _GROUPS.items():
        for match in groups.finditer(text):
            if _has_ipv6(match[0], mark):
                start, end = match.span()
                yield start + 1 if match[0].startswith(mark) else start, end - 1 if match[0].endswith(mark) else end


def _has_ipv4(match: re.Match[str]) -> bool:
    if _DATE.fullmatch(match[0]):
        return False
    parts = re.split(r"([._-])", match[0])
    is_listed = match.string[match.start() - 1 : match.start()] == "."
    for start in range(0, len(parts) - 6, 2):
        numbers, marks = parts[start : start + 7 : 2], set(parts[start + 1 : start + 7 : 2])
        if len(marks) > 1 or any(
            len(inner) > 3 or int(inner) > 255 or inner != str(int(inner)) for inner in numbers[1:3]
        ):
            continue
        first, last = int(numbers[0][-3:]), int(numbers[3][:3])  # the digits of other words can touch these two
        stands_alone = marks == {"."} and not is_listed and len(parts) == 7 and first > 0
        if stands_alone or first == 10 or max(first, *map(int, numbers[1:3]), last) > _LARGEST_INDEX:
            return True
    return False


def _has_ipv6(run: str, mark: str) -> bool:
    """`aten::add` and `_add__` hold valid addresses too, so a short one needs more evidence."""
    plain = run.replace(mark, ":")
    groups = [group for group in plain.split(":") if group]
    is_address = sum(len(group) > 2 for group in groups) >= 3 and len(groups) >= 8
    is_address |= bool(_ROUTABLE.search(plain)) and ("::" in plain or len(groups) >= 8)
    if mark == ":":
        is_address |= len(groups) >= 8 or ("::" in plain and len(groups) >= 3 and bool(re.search(r"\d", plain)))
        with contextlib.suppress(ValueError):
            is_address |= int(ipaddress.IPv6Address(plain)) > 1 and all(re.match(r"\d", group) for group in groups)
    return is_address
