"""Read a large JSON document one value at a time, since a profiler trace can exceed the machine's memory."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from memtrace_analysis.importers.limits import MAX_JSON_VALUE_BYTES, MIB, Refusal, too_large
from memtrace_analysis.text.units import format_size

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODE = json.JSONDecoder(strict=False).raw_decode  # the profiler does not escape control characters


class JsonStream:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._buffer = ""
        self._position = 0
        self._exhausted = False

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        while True:
            self._position = _SPACE.match(self._buffer, self._position).end()  # type: ignore[union-attr]
            if self._exhausted or len(self._buffer) - self._position >= MIB // 16:
                return self._buffer[self._position : self._position + 1]
            self._read(MIB)

    def value(self) -> Any:
        self.peek()
        for last_try in (False, True):
            try:
                value, self._position = _DECODE(self._buffer, self._position)
            except RecursionError:
                raise too_large("nests its JSON hundreds of levels deep") from None
            except ValueError as error:
                if last_try:
                    raise self._broken(error) from None
                self._read(MAX_JSON_VALUE_BYTES)
            else:
                break
        return value

    def keys(self) -> Iterator[Any]:
        """Step through an object. The caller reads each key's value."""
        for _ in self._members("{", "}"):
            key = self.value()
            self._expect(":")
            yield key

    def items(self) -> Iterator[Any]:
        return (self.value() for _ in self._members("[", "]"))

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._expect(",")
        self._position += 1

    def _expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._broken(json.JSONDecodeError(f"Expecting {character!r}", self._buffer, self._position))
        self._position += 1

    def _read(self, size: int) -> None:
        more = self._file.read(size)
        self._exhausted = len(more) < size
        self._buffer, self._position = self._buffer[self._position :] + more, 0

    def _broken(self, error: ValueError) -> Refusal:
        if not isinstance(error, json.JSONDecodeError):
            return too_large("holds a number of thousands of digits")
        if error.msg.startswith("Unterminated") or len(self._buffer) - error.pos < 16:
            if not self._exhausted:
                return too_large(f"holds a JSON value of more than {format_size(MAX_JSON_VALUE_BYTES)}")
            return Refusal("ends in the middle of its JSON. It was probably cut short: download or copy it again.")
        nearby = self._buffer[max(error.pos - 30, 0) : error.pos + 30]
        return Refusal(f"is not valid JSON ({error.msg} near {nearby!a}). Export or download the trace again.")
