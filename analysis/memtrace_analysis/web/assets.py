"""The page's style and script, which are inline, and the policy that lets a browser run that script and no other."""

from __future__ import annotations

import base64
import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

_STATIC = Path(__file__).parent / "static"
_STYLES = ("base", "findings", "gpus", "failure", "explorer", "service")
_SCRIPTS = ("common", "chart", "timeline", "flame", "holders", "keepers", "sources", "explorer")
_SERVICE_SCRIPTS = ("ask", "whatif", "upload", "live")
# Bars are sized by style attributes. With every source of images, fonts and frames closed, a style can reach nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"


@dataclass(frozen=True)
class Assets:
    policy: str
    style: Markup
    script: Markup


@functools.cache
def for_page(*, served: bool) -> Assets:
    scripts = [*_SCRIPTS, *(_SERVICE_SCRIPTS if served else ()), "main"]
    script = '"use strict";\n' + "".join((_STATIC / f"{name}.js").read_text("utf-8") for name in scripts)
    style = "".join((_STATIC / f"{name}.css").read_text("utf-8") for name in _STYLES)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    connections = "'self'" if served else "'none'"
    return Assets(f"{_POLICY}; script-src 'sha256-{digest}'; connect-src {connections}", Markup(style), Markup(script))
