"""Write the zip."""

from __future__ import annotations

import json
import stat
import zipfile
from dataclasses import dataclass
from pathlib import Path

from memtrace_analysis.importers.archive import BUNDLE_VERSION, MANIFEST
from memtrace_analysis.text.formats import markdown_text
from torch_memtrace import __version__, schema

SUMMARY, REPORT = "summary.md", "report.html"
_MAX_SUMMARY_NOTES = 20


@dataclass(frozen=True)
class Bundle:
    size: int
    summary: str
    left_out: list[str]  # sentences; none if the bundle is whole


def write_zip(path: Path, documents: dict[str, str], redacted: bool, runs: Path, left_out: list[str]) -> Bundle:
    summary = documents[SUMMARY]
    if left_out:
        summary += "\n### Left out of the bundle to fit its size limit\n\n"
        summary += "".join(f"- {markdown_text(sentence)}\n" for sentence in left_out[:_MAX_SUMMARY_NOTES])
    if REPORT not in documents:
        left_out = [*left_out, f"{REPORT} is left out. `memtrace report` makes one from the bundle."]
    files = {file.relative_to(runs).as_posix(): file for file in sorted(runs.rglob("*")) if file.is_file()}
    manifest = {
        "bundle_version": BUNDLE_VERSION,
        "trace_format": schema.FORMAT_VERSION,
        "memtrace": __version__,
        "redacted": redacted,
        "thinned": left_out,
        "files": {name: file.stat().st_size for name, file in files.items()},
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in {MANIFEST: json.dumps(manifest, indent=1), **documents, SUMMARY: summary}.items():
            archive.writestr(_member(name), text)
        for name, file in files.items():
            archive.writestr(_member(name), file.read_bytes())
    return Bundle(path.stat().st_size, summary, left_out)


def _member(name: str) -> zipfile.ZipInfo:
    """With no time, owner or permissions from this machine."""
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED
    member.external_attr = (stat.S_IFREG | 0o644) << 16
    return member
