"""A batch as bytes in a file: compressed, and with a CRC, as neither Arrow nor zstd's frames notice a flipped byte.

The CRC covers the file's bytes from the end of the previous batch to the end of this one, other than its own digits.
"""

import zlib

import pyarrow as pa

_KEY, _PREFIX, _DIGITS = b"memtrace.checksum", b"crc32:", 8
# Threads would compete with the job. On columns of eight-byte values, level 3 is smaller than level 1 and as fast.
_COMPRESSED = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 3), use_threads=False)
_UNCOMPRESSED = pa.ipc.IpcWriteOptions(use_threads=False)
_SMALL_BYTES = 512  # in so few, zstd's frames take about what they save, and far more time


def serialize(batch: pa.RecordBatch, opens_file: bool) -> memoryview:
    """The bytes that add `batch` to a stream. Those of a file's first batch begin with the schema."""
    options = _COMPRESSED if batch.get_total_buffer_size() > _SMALL_BYTES else _UNCOMPRESSED
    sink = pa.BufferOutputStream()
    writer = pa.ipc.new_stream(sink, batch.schema, options=options)
    writer.write_batch(batch, custom_metadata={_KEY: _PREFIX + b"0" * _DIGITS})
    content = bytearray(sink.getvalue())  # before the writer is closed, which would add an end marker
    start = 0 if opens_file else 8 + int.from_bytes(content[4:8], "little")
    at, digits = _compute(content, start, len(content))
    content[at : at + _DIGITS] = digits
    return memoryview(content)[start:]


def is_intact(content: bytes, start: int, end: int) -> bool:
    at, digits = _compute(content, start, end)
    return content[at : at + _DIGITS] == digits


def _compute(content: bytes | bytearray, start: int, end: int) -> tuple[int, bytes]:
    """Where the digits are, and what they should be. A message's metadata comes before any of its data."""
    at, view = content.find(_PREFIX, start, end) + len(_PREFIX), memoryview(content)
    return at, b"%08x" % zlib.crc32(view[at + _DIGITS : end], zlib.crc32(view[start:at]))
