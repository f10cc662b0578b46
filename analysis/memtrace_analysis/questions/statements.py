"""Put a question's SQL together from the files in queries/questions/.

`{name}` stands for another file. A clause that starts a line with AND or LIMIT is left out when a parameter in it is
unset, so the statement holds only the filters that were asked for. Values are never part of the text.
"""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

from memtrace_analysis.engine.definitions import load

_INCLUDE = re.compile(r"^( *)\{([\w/]+)\}$", re.MULTILINE)
_OPTIONAL = re.compile(r"^( *)(?:AND|LIMIT)\b.*(?:\n\1 +\S.*)*", re.MULTILINE)  # with the lines indented under it


def statement(name: str, parameters: Mapping[str, Any], parts: Mapping[str, str]) -> str:
    """`parts` chooses the file for a `{name}` that is not itself a file's name."""

    def included(match: re.Match[str]) -> str:
        text = statement(parts.get(match[2], match[2]), parameters, parts)
        return textwrap.indent(re.sub(r"\A(?:--.*\n)+", "", text + "\n").strip("\n"), match[1])

    def if_set(clause: re.Match[str]) -> str:
        return "" if any(parameters.get(name) is None for name in re.findall(r"\$(\w+)", clause[0])) else clause[0]

    text = _INCLUDE.sub(included, _OPTIONAL.sub(if_set, load(f"questions/{name}")))
    return "\n".join(line for line in text.splitlines() if line.strip())
