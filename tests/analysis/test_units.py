import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrace_analysis import MemtraceError
from memtrace_analysis.text import units


@given(st.integers(0, 2**55))
def test_a_formatted_size_parses_back_to_three_figures(size):
    assert units.parse_size(units.format_size(size)) == pytest.approx(size, rel=0.006)


def test_only_a_unit_with_an_i_is_binary():
    assert [units.parse_size(text) for text in ("7", "1.5KiB", "2 gb", "2G", "1Mi")] == [7, 1536, 2e9, 2e9, 2**20]


@pytest.mark.parametrize("text", ["", "GiB", "-1", "1e3", "4 parsecs", "9999999PiB"])
def test_what_is_no_size_is_refused(text):
    with pytest.raises(MemtraceError):
        units.parse_size(text)


def test_ranks_are_written_as_ranges():
    assert units.format_ranks([7, 2, 0, 1, 3, 3]) == "0-3, 7"


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_plain_text_is_one_line_with_no_escape_codes(text):
    shown = units.plain(text)
    assert len(shown.splitlines()) <= 1
    assert not {"\x1b", "\x9b", "\b"} & set(shown)
