"""Unpack an untrusted zip: a bundle, or a run or PyTorch's files that someone zipped to attach them."""

from __future__ import annotations

import json
import re
import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from memtrace_analysis.importers import limits, values
from memtrace_analysis.importers.batch_sizes import declared_sizes
from memtrace_analysis.importers.limits import Refusal, too_large
from memtrace_analysis.text.units import format_size
from torch_memtrace import schema

MANIFEST = "manifest.json"
BUNDLE_VERSION = 1
_MAX_DEPTH = 16
_EVENT_BYTES = sum(kind.byte_width for kind in schema.EVENTS.types)  # once decoded
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OverflowError)


def is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def unpack(path: Path, destination: Path) -> list[Path]:
    """Returns the files written. No member's name or type can reach outside `destination`."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = _checked_members(archive, path.stat().st_size)
            for name, member in members.items():
                (destination / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, (destination / name).open("xb") as sink:
                    shutil.copyfileobj(source, sink)  # zipfile stops at the size that was checked
    except (*_DAMAGE, FileExistsError, NotADirectoryError):
        raise Refusal("is a zip that is damaged or cut short. Download or copy it again.") from None
    files = [destination / name for name in members]
    _check_version(files)
    _check_batches([file for file in files if schema.FILE_NAME.fullmatch(file.name)], path.stat().st_size)
    return files


def _checked_members(archive: zipfile.ZipFile, stored_bytes: int) -> dict[PurePosixPath, zipfile.ZipInfo]:
    if len(archive.infolist()) > limits.MAX_ARCHIVE_MEMBERS:
        raise too_large(f"has more than {limits.MAX_ARCHIVE_MEMBERS:,} members")
    limits.check_expansion(stored_bytes, sum(member.file_size for member in archive.infolist()))
    members = {}
    for member in archive.infolist():
        written = member.filename.replace("\\", "/")  # as some Windows tools write it
        name = PurePosixPath(written)
        if ".." in name.parts or re.match(r"/|[A-Za-z]:", written):
            raise _unsafe(member, "a path outside the archive")
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise _unsafe(member, "a link or a special file")
        if len(name.parts) > _MAX_DEPTH:
            raise too_large(f"nests its folders more than {_MAX_DEPTH} deep")
        if member.flag_bits & 1:
            raise Refusal("is an encrypted zip. Unpack it and give the directory.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refusal("is a zip compressed by a method other than deflate. Unpack it and give the directory.")
        from_finder = "__MACOSX" in name.parts or name.name.startswith(("._", ".DS_Store"))
        if name.parts and not written.endswith("/") and not from_finder:
            members[name] = member
    return members


def _unsafe(member: zipfile.ZipInfo, what: str) -> Refusal:
    return Refusal(
        f"has a member that is {what} ({member.filename[:200]!a}), so nothing was unpacked. "
        "Ask for a new one from `memtrace bundle`."
    )


def _check_version(files: list[Path]) -> None:
    present = set(files)
    for file in files:
        if file.name != MANIFEST or file.stat().st_size > limits.MAX_JSON_VALUE_BYTES:
            continue
        try:
            manifest = values.mapping(json.loads(file.read_bytes()))
        except (ValueError, RecursionError):
            raise Refusal(f"has a damaged {MANIFEST}. Ask for a new one from `memtrace bundle`.") from None
        if (values.optional_count(manifest.get("bundle_version")) or 0) > BUNDLE_VERSION:
            raise Refusal("was written by a newer memtrace. Upgrade with `pip install -U torch-memtrace`.")
        for name in values.mapping(manifest.get("files") if "bundle_version" in manifest else None):
            if file.parent / name not in present:
                raise Refusal(
                    f"lacks {name[:200]!a}, which its manifest lists. Use the zip that `memtrace bundle` wrote."
                )


def _check_batches(files: list[Path], stored_bytes: int) -> None:
    total = 0
    for file in files:
        for size in declared_sizes(file, _EVENT_BYTES if file.name.startswith("events-") else 1):
            total += size
            if size > limits.MAX_BATCH_BYTES:
                raise too_large(f"has a batch of rows that expands past {format_size(limits.MAX_BATCH_BYTES)}")
    if total > max(limits.MAX_BATCH_BYTES, stored_bytes * limits.MAX_ROW_EXPANSION):
        raise too_large(f"has rows that expand to more than {limits.MAX_ROW_EXPANSION:,} times its size")
