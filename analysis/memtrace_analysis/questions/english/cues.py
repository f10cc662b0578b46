"""Read cues.txt."""

import re
from importlib import resources


def _sections() -> dict[str, list[tuple[str, str]]]:
    """For each section, its headings and their patterns."""
    text = resources.files(__package__).joinpath("cues.txt").read_text(encoding="utf-8")
    text = re.sub(r"(?m)^#.*\n|  # .*", "", text).replace("\n      ", "")
    _, *parts = re.split(r"(?m)^\[(\w+)\]\n", text)
    return {
        name: [
            (heading, "|".join(line.strip() for line in lines.splitlines()))
            for heading, lines in re.findall(r"(?m)^(\S.*)\n((?:    .*\n)+)", body)
        ]
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    }


def _expanded(pattern: str) -> str:
    return re.sub(r"<([a-z_]+)>", lambda term: f"(?:{_expanded(_TERMS[term[1]])})", pattern)


_SECTIONS = _sections()
_TERMS = dict(_SECTIONS.pop("terms"))
ABOUT_MEMORY, ANOTHER_RUN = map(_expanded, ("<about_memory>", "<another_run>"))
# When each holds, its reason, and its pattern.
REFUSALS = [(*heading.split(": ", 1), _expanded(pattern)) for heading, pattern in _SECTIONS.pop("refused")]
CUES = {name: [(int(weight), _expanded(pattern)) for weight, pattern in cues] for name, cues in _SECTIONS.items()}
