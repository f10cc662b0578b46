"""What people are shown, whether in a terminal, in Markdown or on the page."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Section:
    """A compact table or chart with sentences under it. All of it is plain text that is not yet escaped."""

    title: str
    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    right: set[str] = field(default_factory=set)  # the columns that hold figures
    chart: list[str] = field(default_factory=list)


def sentences(sections: list[Section]) -> list[str]:
    said = []
    for section in sections:
        if section.lines:
            said.append(" ".join([f"{section.title}."] * bool(section.title) + section.lines))
    return said
