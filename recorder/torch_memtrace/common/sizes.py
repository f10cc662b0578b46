"""Reads sizes in settings, flags and questions."""

import re

PREFIXES = "KMGTP"
_SIZE = re.compile(r"(?P<number>\d+\.?\d*|\.\d+)\s*(?:(?P<prefix>[KMGTP])(?P<unit>iB?|B)?|B|bytes?)?", re.IGNORECASE)


def parse_size(text: str) -> int:
    """Bytes from text such as `2GiB`. GiB is 2**30 bytes; GB and a bare G are 10**9."""
    match = _SIZE.fullmatch(text.strip())
    if match is None:
        raise ValueError("write a size such as 512MiB, 1.5GiB or 40GB")
    base = 1024 if (match["unit"] or "").lower().startswith("i") else 1000
    power = PREFIXES.index(match["prefix"].upper()) + 1 if match["prefix"] else 0
    whole, _, decimals = match["number"].partition(".")
    size: int = int(whole + decimals) * base**power // 10 ** len(decimals)
    if size >= 2**63:
        raise ValueError("it is too large for memory, so check its unit")
    return size
