"""The SQL that a question runs: its file under queries/questions/, with only the filters that are set."""

import re
from typing import Any

from memtrace_analysis.engine.definitions import definitions, load

_CALL = re.compile(r"\b(_\w+)\(\)")
_FILTER = re.compile(r"\n *AND _\w+\(.*\$.*\)$", re.MULTILINE)
_BRANCH = re.compile(r"\n *UNION .* WHERE \$(\w+) = '(\w+)'$", re.MULTILINE)


def statement(name: str, parameters: dict[str, Any]) -> str:
    return _with_macros(load(f"questions/{name}"), parameters).rstrip()


def _with_macros(sql: str, parameters: dict[str, Any]) -> str:
    """A DuckDB macro cannot read `$parameters`, so the text of ours that do is written in place of each call."""

    def body(call: re.Match[str]) -> str:
        text = definitions()[call[1]].text.partition(f"MACRO {call[0]} AS")[2]
        inlined = _with_macros(text.removeprefix(" TABLE").strip(), parameters)
        return f"(\n{inlined}\n)" if text.startswith(" TABLE") else inlined

    return _CALL.sub(body, _without_unused_lines(sql, parameters))


def _without_unused_lines(sql: str, parameters: dict[str, Any]) -> str:
    """They would change no row, but the tables that they name would be computed, and --explain would show them."""

    def if_set(line: re.Match[str]) -> str:
        return line[0] if any(parameters[name] is not None for name in re.findall(r"\$(\w+)", line[0])) else ""

    return _BRANCH.sub(lambda line: line[0] if parameters[line[1]] == line[2] else "", _FILTER.sub(if_set, sql))
