"""Write the zip."""

from __future__ import annotations

import json
import shutil
import stat
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memtrace_analysis.importers.archive import BUNDLE_VERSION, MANIFEST
from torch_memtrace import __version__, schema


def pack(path: Path, runs: Path, documents: Mapping[str, str], manifest: Mapping[str, Any]) -> int:
    """Returns the zip's size."""
    files = {file.relative_to(runs).as_posix(): file for file in sorted(runs.rglob("*")) if file.is_file()}
    versions = {"bundle_version": BUNDLE_VERSION, "trace_format": schema.FORMAT_VERSION, "memtrace": __version__}
    sizes = {name: file.stat().st_size for name, file in files.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in {
            MANIFEST: json.dumps({**versions, **manifest, "files": sizes}, indent=1),
            **documents,
        }.items():
            archive.writestr(_member(name), text)
        for name, file in files.items():
            member = _member(name)
            member.file_size = sizes[name]  # which decides whether it needs zip64
            with file.open("rb") as source, archive.open(member, "w") as sink:
                shutil.copyfileobj(source, sink)
    return path.stat().st_size


def _member(name: str) -> zipfile.ZipInfo:
    """With no time, owner or permissions from this machine."""
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED
    member.external_attr = (stat.S_IFREG | 0o644) << 16
    return member
