"""Templates, with everything escaped unless it is the page's own style or script."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from memtrace_analysis.text import html, layout, units, words
from memtrace_analysis.web import assets
from torch_memtrace import __version__

_PARTS = {
    "optimizer_state": "optimizer state",
    "context": "CUDA context",
    "stray": "on the wrong GPU",
    "foreign": "other jobs",
    "shared": "shared memory",
    "other": "outside tensors",
    "deferred": "waiting for a CUDA stream",
}
_SURROGATES = re.compile("[\ud800-\udfff]")


def render(template: str, **context: Any) -> str:
    return _SURROGATES.sub("\ufffd", _environment().get_template(template).render(context))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {"version": __version__, "assets": assets.for_page, "served": True, "part_names": _PARTS}
    environment.globals["sections_of"] = lambda document: Markup(html.of_sections(document.sections, document.notes))
    environment.filters |= {
        "size": units.format_size,
        "duration": units.format_duration,
        "position": lambda ns: f"{ns / 1e9:.4f} s",  # as formatPosition in static/common.js
        "time": units.format_time,
        "ranks": words.who,
        "count": units.count,
        "text": html.shortened,
        "prose": lambda text: Markup(html.prose(text)),
        "part": lambda part: _PARTS.get(part, part),
        "share": lambda part, whole: f"{100 * part / (whole or 1):.4g}%",
        "where": lambda row: html.shortened(layout.where(row)),
        "quoted": words.quoted,
    }
    return environment
