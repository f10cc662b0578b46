"""The page's style and scripts, and the policy that lets a browser run those and nothing else."""

from __future__ import annotations

import base64
import functools
import gzip
import hashlib
import importlib.util
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from memtrace_analysis.errors import MemtraceError

_STATIC = Path(__file__).parent / "static"
_STYLES = ("base", "findings", "gpus", "failure", "explorer", "service")
_SCRIPTS = ("common", "chart", "pointer", "flame", "holders", "keepers", "sources", "explorer")
_SERVICE_SCRIPTS = ("ask", "whatif", "upload", "live")
# Plotly styles its charts inline. With every source of images, fonts and frames closed, a style can reach nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'{own}; img-src data:; base-uri 'none'; form-action 'none'"
SERVICE_POLICY = _POLICY.format(own=" 'self'") + "; script-src 'self'; connect-src 'self'; frame-ancestors 'none'"


@dataclass(frozen=True)
class Inline:
    policy: str
    style: Markup
    script: Markup
    plotly: str | None  # gzipped, in base64


def inline(*, with_plotly: bool) -> Inline:
    code = script(service=False)
    allowed = " ".join(map(_digest, [code, plotly()] if with_plotly else [code]))
    policy = f"{_POLICY.format(own='')}; script-src {allowed}"
    return Inline(policy, style(), Markup(code), packed_plotly() if with_plotly else None)


@functools.cache
def style() -> Markup:
    return Markup("".join(_read(f"{name}.css") for name in _STYLES))


@functools.cache
def script(*, service: bool) -> str:
    names = [*_SCRIPTS, *(_SERVICE_SCRIPTS if service else ()), "main"]
    return '"use strict";\n' + "".join(_read(f"{name}.js") for name in names)


@functools.cache
def plotly() -> str:
    """Read from the package's data, since importing plotly is slow."""
    package = importlib.util.find_spec("plotly")
    path = Path(package.origin if package and package.origin else "plotly").parent / "package_data" / "plotly.min.js"
    if package is None or not path.is_file():
        raise MemtraceError("The charts need plotly's JavaScript, which is missing. Run: pip install plotly")
    return path.read_text(encoding="utf-8")


@functools.cache
def gzipped_plotly() -> bytes:
    return gzip.compress(plotly().encode(), compresslevel=6, mtime=0)


def packed_plotly() -> str:
    return base64.b64encode(gzipped_plotly()).decode()


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _digest(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
