"""The reference of the views comes from their SQL. Run this file to write docs/views.md again."""

from pathlib import Path

from memtrace_analysis.engine import reference
from memtrace_analysis.engine.definitions import public_views

PAGE = Path(__file__).resolve().parents[2] / "docs" / "views.md"
MARKER = "<!-- The rest is generated from queries/views/ by: python tests/analysis/test_reference.py -->\n\n"


def current_page():
    return PAGE.read_text().partition(MARKER)[0] + MARKER + reference.markdown()


def test_every_public_view_and_column_has_a_comment():
    assert [view for view in public_views() if not reference.summary(view)] == []
    assert [(row["view"], row["column"]) for row in reference.describe().to_pylist() if not row["description"]] == []


def test_the_reference_page_is_current():
    assert PAGE.read_text() == current_page()


if __name__ == "__main__":
    PAGE.write_text(current_page())
