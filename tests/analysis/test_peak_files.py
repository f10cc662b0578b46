"""A question about a large run's peak is answered from the recorder's peak files, and gets the same answer."""

import shutil

import pytest

import memtrace_analysis
from memtrace_analysis.engine import peak_files
from memtrace_analysis.engine.summaries import scan
from support import frameworks, jobs


def answer(trace, monkeypatch, least_events, *question, **filters):
    """The answer, and whether an event file was read for it."""
    read, load = [], scan._load
    with monkeypatch.context() as patch:
        patch.setattr(peak_files, "_MIN_EVENTS", least_events)
        patch.setattr(scan, "_load", lambda each: read.append(each.file.table) or load(each))
        with memtrace_analysis.open(trace) as opened:
            return opened.query(*question, **filters), "events" in read


@pytest.mark.parametrize(("scenario", "group_by"), [("llama", "pattern"), ("oom", "block"), ("lightning", "site")])
def test_the_answer_is_that_of_the_events(record, monkeypatch, tmp_path, scenario, group_by):
    job = frameworks.recorded(record)
    trace = shutil.copytree(frameworks.path_in(job, scenario), tmp_path / "run")
    quick, has_read = answer(trace, monkeypatch, 0, "top allocations", group_by=group_by, limit=5000)
    whole, _ = answer(trace, monkeypatch, 1 << 60, "top allocations", group_by=group_by, limit=5000)
    assert not has_read and quick.rows.to_pylist() == whole.rows.to_pylist() and quick.notes == whole.notes
    (peak,) = (
        said["peak"] for said in job.truth if said["scenario"] == frameworks.SCENARIOS[scenario] and "peak" in said
    )
    assert sum(quick.rows["bytes"].to_pylist()) == peak


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-99])])
def test_the_events_are_read_if_a_peak_file_is_absent_or_damaged(record, monkeypatch, tmp_path, damage):
    trace = shutil.copytree(frameworks.path_in(frameworks.recorded(record), "lightning"), tmp_path / "run")
    damage(max(trace.rglob("peak-*"), key=lambda path: path.stat().st_size))
    assert answer(trace, monkeypatch, 0, "top allocations")[1]


def test_the_events_are_read_for_a_gpu_that_two_ranks_allocate_on(record, monkeypatch, tmp_path):
    job = record(jobs.JOBS / "questions_training.py", gpus=2, ranks=2, simulator=())
    assert answer(shutil.copytree(job.trace, tmp_path / "run"), monkeypatch, 0, "top allocations on cuda:0")[1]
