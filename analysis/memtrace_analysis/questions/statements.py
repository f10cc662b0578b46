"""Put a question's SQL together from the files in queries/questions/.

`{name}` stands for another file. A line that starts with AND or QUALIFY is left out when a parameter in it is
unset, so the statement holds only the filters that were asked for. Values are never part of the text.
"""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

from memtrace_analysis import sqltext

_INCLUDE = re.compile(r"^( *)\{([\w/]+)\}$", re.MULTILINE)
_OPTIONAL = re.compile(r" *(?:AND|QUALIFY|LIMIT)\b")


def statement(name: str, parameters: Mapping[str, Any], parts: Mapping[str, str]) -> str:
    """`parts` chooses the file for a `{name}` that is not itself a file's name."""

    def included(match: re.Match[str]) -> str:
        text = statement(parts.get(match[2], match[2]), parameters, parts)
        return textwrap.indent(re.sub(r"\A(?:--.*\n)+", "", text + "\n").strip("\n"), match[1])

    lines = _INCLUDE.sub(included, sqltext.load(f"questions/{name}")).splitlines()
    return "\n".join(line for line in lines if line.strip() and not _is_unset(line, parameters))


def _is_unset(line: str, parameters: Mapping[str, Any]) -> bool:
    return bool(_OPTIONAL.match(line)) and any(parameters.get(name) is None for name in re.findall(r"\$(\w+)", line))
