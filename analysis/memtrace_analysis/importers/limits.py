"""How far an untrusted file may expand. Each limit is well above real use; docs/other-formats.md lists them."""

from __future__ import annotations

from memtrace_analysis.text.units import format_size

MIB, GIB = 1 << 20, 1 << 30

MAX_FILE_BYTES = 16 * GIB  # a profiler trace or an archive, once decompressed
MAX_PICKLE_BYTES = 4 * GIB  # a snapshot is held in memory whole
MAX_EXPANSION = 250  # real traces compress 10 to 60 times, and deflate can reach 1,000
FREE_EXPANSION_BYTES = 64 * MIB  # below this size any ratio is harmless
MAX_JSON_VALUE_BYTES = 16 * MIB
MAX_ARCHIVE_MEMBERS = 200_000
MAX_BATCH_BYTES = 512 * MIB  # one Arrow batch, decompressed
MAX_ROW_EXPANSION = 2_000  # all the Arrow batches of an archive; real ones reach 20 to 200
MAX_DEVICES = 128  # event rows hold the ordinal in one byte
MAX_FRAMES = 500_000
MAX_STACK_DEPTH = 256  # the innermost frames are kept
MAX_TEXT_LENGTH = 1_000  # longer names are cut


class Refusal(Exception):
    """Why a file cannot be read, as the rest of a sentence that begins with the file's name."""


def too_large(what: str) -> Refusal:
    return Refusal(f"{what}, which is past memtrace's limit. If it is a real trace, record a shorter part of the job.")


def check_expansion(stored_bytes: int, expanded_bytes: int, limit: int = MAX_FILE_BYTES) -> None:
    if expanded_bytes > limit:
        raise too_large(f"holds more than {format_size(limit)}")
    if expanded_bytes > max(FREE_EXPANSION_BYTES, stored_bytes * MAX_EXPANSION):
        raise too_large(f"expands to more than {MAX_EXPANSION} times its size")
