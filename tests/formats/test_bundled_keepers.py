"""Keepers' paths in a bundle: redacted as code is, and thinned to the heap scans that answers use."""

import json
import re
from pathlib import Path

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from formats import planted
from formats.files import ask
from memtrace_analysis.exports.bundle.redaction import Redaction
from memtrace_analysis.readers.processes import Process
from support.command import memtrace
from support.kept import FEATURES, extraction

SHAPES = [
    "{}(): features[*]", "replay.{}[*].grad_fn", "Fold.{}[*].model[*].weight", "hook.<closure>.{}[*]", "<{}>.tensor",
    "retry(): <except {}>.__traceback__", "stream > {}(): batch", "{}[*][*]", "cache[*].{}...",
]  # fmt: skip
LETTERS = st.text("jqvwxz", min_size=3, max_size=9)  # which no shape and no pseudonym has in a row


def redacted(path, **facts):
    batch = pa.RecordBatch.from_pydict({"path": [path], "container": [path]})
    (row,) = Redaction([Process(Path(), {}, facts)]).rows("keepers", batch).to_pylist()
    assert row["container"] == row["path"]
    return row["path"]


@given(shape=st.sampled_from(SHAPES), user=LETTERS, host=LETTERS)
def test_private_names_leave_a_path_and_its_structure_stays(shape, user, host):
    facts = {"cwd": f"/home/{user}/job", "host": f"{host}-7.{user}lab.org"}
    assert redacted(shape.format("items"), **facts) == shape.format("items")
    for name in (f"{user}_items", f"on_{host}_7", facts["host"], f"https://{user}.org/a?b", f"f('{user}')"):
        left = redacted(shape.format(name), **facts)
        assert not re.search("[jqvwxz]{3}", left), left
        assert re.findall(r"\[\*\]|\(\): | > ", left) == re.findall(r"\[\*\]|\(\): | > ", shape)


def test_a_thinned_bundle_answers_as_the_run_did_without_the_private_name(tmp_path):
    run = extraction(tmp_path / "run", batches=200, features="extract(): zebulon_features[*]", cwd="/home/zebulon/job")
    printed = memtrace("bundle", run, "--max-size", "30kB", "-o", tmp_path / "b.zip")
    assert "Left out of the bundle" in printed.stdout
    assert "zebulon" not in planted.decoded(tmp_path / "b.zip")
    kept = ask(
        tmp_path / "b.zip",
        "SELECT reason, step, count(*) FILTER (line = 31) FROM keepers GROUP BY ALL ORDER BY step, min(census_id)",
    )
    assert [tuple(row.values()) for row in kept] == [("oom", 2, 2), ("growth", 200, 200), ("exit", 200, 0)]
    assert FEATURES.replace("features", "user_features") in memtrace("query", "keepers", tmp_path / "b.zip").stdout
    findings = json.loads(memtrace("diagnose", tmp_path / "b.zip", "--format", "json").stdout)["findings"]
    assert "extract(): user_features[*]" in [finding["kept_by"] for finding in findings]
