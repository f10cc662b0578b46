"""Sections as HTML, for the page and for notebooks. Whatever text they hold stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from html import escape

from memtrace_analysis.text import units
from memtrace_analysis.text.sections import Section

_LONGEST_TEXT = 2_000
# A notebook has its own colours, and its own rules for aligning cells.
_STYLE = (
    "<style>.memtrace h3{font-size:1em;margin:1em 0 .3em}.memtrace p{margin:.25em 0}.memtrace .hint{opacity:.7}"
    ".memtrace .scroll{overflow-x:auto}.memtrace table.rows{margin:0 0 .4em}"
    ".memtrace table.rows td,.memtrace table.rows th{text-align:left;white-space:nowrap;padding:.2em .6em}"
    ".memtrace table.rows .number{text-align:right}</style>"
)


def shortened(text: object) -> str:
    """Direction overrides and control characters would disguise what stands around them."""
    shown = units.plain(text)
    return shown if len(shown) <= _LONGEST_TEXT else f"{shown[:_LONGEST_TEXT]}…"


def prose(text: object) -> str:
    """Messages put code between backticks."""
    pieces = map(escape, re.split(r"`([^`]+)`", shortened(text)))
    return "".join(f"<code>{piece}</code>" if turn % 2 else piece for turn, piece in enumerate(pieces))


def of_sections(sections: Iterable[Section], notes: Iterable[str]) -> str:
    parts = [part for section in sections for part in _section(section)]
    return "\n".join([*parts, *(f'<p class="hint">{prose(note)}</p>' for note in notes)])


def for_notebook(sections: Iterable[Section], notes: Iterable[str]) -> str:
    """The classes keep MathJax away from dollar signs."""
    return f'<div class="memtrace tex2jax_ignore mathjax_ignore">{_STYLE}{of_sections(sections, notes)}</div>'


def _section(section: Section) -> Iterator[str]:
    if section.title:
        yield f"<h3>{escape(shortened(section.title))}</h3>"
    if section.chart:
        yield "<pre>" + "".join(f"{escape(shortened(line))}&#10;" for line in section.chart) + "</pre>"
    if section.rows:
        yield '<div class="scroll"><table class="rows">'
        yield _row(section, "th", section.columns)
        yield from (_row(section, "td", row) for row in section.rows)
        yield "</table></div>"
    yield from (f"<p>{prose(line)}</p>" for line in section.lines)


def _row(section: Section, tag: str, cells: list[str]) -> str:
    kinds = (' class="number"' if column in section.right else "" for column in section.columns)
    marked = (f"<{tag}{kind}>{escape(shortened(cell))}</{tag}>" for kind, cell in zip(kinds, cells, strict=True))
    return f"<tr>{''.join(marked)}</tr>"
