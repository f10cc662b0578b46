"""The bytes that each site holds just now, as they lie in the channel. probe/src/shared_totals.h has the same layout.

The job changes them while the writer reads, so the sites of a busy job can be a few events apart from its devices.
"""

from array import array
from collections.abc import Iterator, Mapping

from torch_memtrace.common.codes import CATEGORIES, PINNED

_SITES, _DEVICES = 1 << 16, range(PINNED, 64)
_FIGURES = ("allocated_bytes", "reserved_bytes", "peak_bytes")
_COLUMNS_AT = 1 + len(_FIGURES) * len(_DEVICES)


class Totals:
    def __init__(self, words: memoryview) -> None:
        self._words = words
        starts = (_COLUMNS_AT + column * _SITES for column in range(2 + len(CATEGORIES)))
        self._sites, self._devices, *self._bytes = (words[start : start + _SITES] for start in starts)

    def _figures(self, device: int) -> memoryview:
        return self._words[1 + len(_FIGURES) * _DEVICES.index(device) :][: len(_FIGURES)]

    def devices(self) -> Iterator[dict[str, int]]:
        """Those that have been used."""
        for device in _DEVICES:
            if max(figures := self._figures(device).tolist()) > 0:
                yield dict(zip(_FIGURES, figures, strict=True), device=device)

    def columns(self) -> tuple[bytes, bytes, bytes]:
        """Eight-byte integers: the site and the device of each position, and all their bytes under each category."""
        count = self._words[0]
        return bytes(self._sites[:count]), bytes(self._devices[:count]), b"".join(each[:count] for each in self._bytes)

    def set_device(self, device: int, allocated: int, reserved: int, peak: int) -> None:
        figures = self._figures(device)
        figures[2], figures[1], figures[0] = peak, reserved, allocated

    def set_sites(self, held: Mapping[tuple[int, int, int], int]) -> None:
        """For fallback mode, which replaces them all. `held` gives the bytes by site, device and category."""
        count, entries = min(len(held), _SITES), list(held.items())[:_SITES]
        columns = [array("q", bytes(8 * count)) for _ in range(2 + len(CATEGORIES))]
        for position, ((site, device, category), size) in enumerate(entries):
            columns[0][position], columns[1][position], columns[2 + category][position] = site, device, size
        for shared, column in zip([self._sites, self._devices, *self._bytes], columns, strict=True):
            shared[:count] = column
        self._words[0] = count
