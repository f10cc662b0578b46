"""Whether what was typed in the box is English or SQL."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

import duckdb
from rapidfuzz.distance import DamerauLevenshtein

from memtrace_analysis.engine.definitions import public_views

_OPENERS = ("select", "with", "from", "pivot", "unpivot", "summarize")
_CLAUSES = ("where", "group", "order", "limit", "join", "left", "inner", "using", "union", "qualify", "as", ",", ")")
_TOKEN = re.compile(r"\w+|::|--|/\*|\S")
_CATALOG = re.compile(r"\s*(?:(?:show\s+(?:all\s+)?tables)|describe\s+\w+)\s*;?\s*", re.IGNORECASE)


def is_sql(text: str, is_understood: Callable[[], bool]) -> bool:
    """SQL's shape decides first, though mistyped. Then English that is understood, and then DuckDB's parser."""
    tokens = _TOKEN.findall(text.lower().rstrip("; \n"))
    if not tokens:
        return False
    if tokens[0] in ("--", "/*") or ((tokens[0] == "(" or _is_near(tokens[0], _OPENERS)) and _has_sql_shape(tokens)):
        return True
    if _CATALOG.fullmatch(text) and tokens[-1] in ("tables", *public_views()):
        return True
    return not is_understood() and _parses(text)


def _has_sql_shape(tokens: list[str]) -> bool:
    """A star or a cast, or FROM and a view that ends the text or has a clause after it."""
    views = public_views()
    return not {"*", "::"}.isdisjoint(tokens[1:2] + [token for token in tokens if token == "::"]) or any(
        _is_near(word, ("from",)) and _is_near(name, views) and (not after or _is_near(after, _CLAUSES))
        for word, name, after in zip(tokens, tokens[1:], [*tokens[2:], ""], strict=False)
    )


def _is_near(word: str, known: Collection[str]) -> bool:
    return any(DamerauLevenshtein.distance(word, each) <= (len(each) > 3 and word != "for") for each in known)


def _parses(text: str) -> bool:
    """Statements that will be refused count too, so that they are told why."""
    try:
        with duckdb.connect(config={"enable_external_access": False}) as connection:
            return bool(connection.extract_statements(text))
    except (duckdb.Error, UnicodeError, TypeError):
        return False
