"""Whether the text in the page's question box is English or SQL."""

from __future__ import annotations

import re
from collections.abc import Collection

import duckdb
from rapidfuzz.distance import DamerauLevenshtein

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import public_views
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions.answering import understand

_OPENERS = ("select", "with", "from", "pivot", "unpivot", "summarize")
_CLAUSES = ("where", "group", "order", "limit", "join", "left", "inner", "using", "union", "qualify", "as", ",", ")")
_TOKEN = re.compile(r"\w+|::|--|/\*|\S")
_CATALOG = re.compile(r"\s*(?:(?:show\s+(?:all\s+)?tables)|describe\s+\w+)\s*;?\s*", re.IGNORECASE)


def is_sql(text: str, database: Database) -> bool:
    """True if it looks like SQL, even mistyped, or if DuckDB can parse it and the English parser cannot."""
    tokens = _TOKEN.findall(text.lower().rstrip("; \n"))
    if not tokens:
        return False
    if tokens[0] in ("--", "/*") or ((tokens[0] == "(" or _is_near(tokens[0], _OPENERS)) and _has_sql_shape(tokens)):
        return True
    if _CATALOG.fullmatch(text) and tokens[-1] in ("tables", *public_views()):
        return True
    try:
        understand(database, text, {})
    except MemtraceError:
        return _parses(text)
    return False


def _has_sql_shape(tokens: list[str]) -> bool:
    """A star or a cast, or FROM and a view that ends the text or has a clause after it."""
    reads_view = any(
        _is_near(word, ("from",)) and _is_near(name, public_views()) and (not after or _is_near(after, _CLAUSES))
        for word, name, after in zip(tokens, tokens[1:], [*tokens[2:], ""], strict=False)
    )
    return tokens[1:2] == ["*"] or "::" in tokens or reads_view


def _is_near(word: str, known: Collection[str]) -> bool:
    """Allows one typo in a longer word. "for" is English, and not a mistyped "from"."""
    has_typo = any(len(each) > 3 and DamerauLevenshtein.distance(word, each) == 1 for each in known)
    return word in known or (has_typo and word != "for")


def _parses(text: str) -> bool:
    """Statements that will be refused count too, so that they are told why."""
    try:
        with duckdb.connect(config={"enable_external_access": False}) as connection:
            return bool(connection.extract_statements(text))
    except (duckdb.Error, UnicodeError, TypeError):
        return False
