"""The loop and the branch around a line, as the writer reads them from the source."""

import ast

import pytest

from torch_memtrace.writing.statements import Statements, around

SOURCE = """\
if __name__ == "__main__":
    for epoch in epochs:
        for batch in loader:
            if batch.is_empty:
                continue
            step()
        if accelerator.is_main_process:
            if epoch % 2:
                validate()
        else:
            wait()
    def report():
        gather()
    try:
        save()
    except OSError:
        barrier()
"""
NONE = (None,) * 4


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (6, (3, 6, 4, 6, 6, False)),
        (9, (2, 11, 7, 8, 9, True)),
        (11, (2, 11, 7, 11, 11, True)),
        (13, (None, None, *NONE)),
        (15, (None, None, *NONE)),
        (17, (None, None, 16, 17, 17, False)),
        (99, (None, None, *NONE)),
    ],
)
def test_a_line_has_its_innermost_loop_and_the_branch_that_decides_on_it(line, expected):
    assert around(ast.parse(SOURCE), line) == expected


def test_a_source_that_cannot_be_read_gives_no_rows(tmp_path):
    (tmp_path / "edited.py").write_bytes(b"for x in \xff(")
    statements = Statements()
    for frame_id, file in enumerate([tmp_path / "edited.py", tmp_path / "gone.py", tmp_path, "<stdin>", "a\0b"]):
        statements.add_frame(frame_id, str(file), 1, True)
    assert list(statements.describe(range(5))) == []
