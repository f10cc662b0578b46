"""All that a result shows. A terminal, Markdown, the page and a notebook each draw the same document."""

from dataclasses import dataclass

from memtrace_analysis.text import html, units
from memtrace_analysis.text.formats import markdown_text
from memtrace_analysis.text.sections import Section, as_text


@dataclass(frozen=True, repr=False)
class Document:
    sections: list[Section]
    notes: list[str]
    reading: str = ""  # how the question was read

    def markdown(self) -> str:
        blocks = [markdown_text(self.reading)]
        for section in self.sections:
            if section.title:
                blocks.append(f"**{markdown_text(section.title)}**")
            if section.rows:
                head, *body = (map(markdown_text, row) for row in [section.columns, *section.rows])
                rule = ["---:" if heading in section.right else "---" for heading in section.columns]
                blocks.append("\n".join(f"| {' | '.join(line)} |" for line in [head, rule, *body]))
            if section.chart:
                drawn = (units.plain(line).replace("```", "'''") for line in section.chart)
                blocks.append("\n".join(["```", *drawn, "```"]))
            blocks += map(markdown_text, section.lines)
        blocks += (f"Note: {markdown_text(note)}" for note in self.notes)
        return "\n\n".join(filter(None, blocks))

    def _repr_html_(self) -> str:
        return html.for_notebook([Section("", lines=[self.reading]), *self.sections], self.notes)

    def __repr__(self) -> str:
        return as_text([Section(self.reading), *self.sections], self.notes)
