"""The cache saves time and never changes an answer."""

import os

import pyarrow as pa

from memtrace_analysis.engine import cache
from memtrace_analysis.engine.packed import pack
from memtrace_analysis.readers import trace_files

PEAK = "SELECT peak_allocated_bytes FROM peaks"


def tables_read(monkeypatch):
    seen, read_batches = [], trace_files.read_batches
    monkeypatch.setattr(
        trace_files, "read_batches", lambda file, *rest: seen.append(file.table) or read_batches(file, *rest)
    )
    return seen


def test_later_questions_read_no_events_but_keep_the_notes(run, opened, monkeypatch):
    process = run.process()
    process.alloc(100)
    run.write()
    (process.directory / "oom-000000.arrows").write_text("garbage")
    seen = tables_read(monkeypatch)
    assert opened(run.directory)(PEAK) == [(100,)]
    assert seen.count("events") == 1
    later = opened(run.directory)
    assert later(PEAK) == [(100,)]
    assert "oom-000000.arrows" in later.notes
    assert later("SELECT bytes FROM site_stats") == [(100,)]
    assert seen.count("events") == 1


def test_a_changed_trace_gets_a_new_answer(run, opened):
    process = run.process()
    process.alloc(100)
    assert opened(run.write())(PEAK) == [(100,)]
    process.alloc(50)
    assert opened(run.write())(PEAK) == [(150,)]


def test_a_file_that_was_rewritten_at_the_same_size_is_read_again(run, opened):
    run.process(host="first")
    assert opened(run.write())("SELECT host FROM processes") == [("first",)]
    (path,) = run.directory.rglob("facts-*")
    before = path.stat()
    run.processes[0].facts["host"] = "other"
    run.processes[0].write(run.directory.with_name("again"))
    path.write_bytes((run.directory.with_name("again") / path.name).read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 1))
    assert path.stat().st_size == before.st_size
    assert opened(run.directory)("SELECT host FROM processes") == [("other",)]


def test_a_corrupt_or_unusable_cache_is_only_slower_and_the_trace_is_never_written(run, opened, summaries):
    run.process().alloc(100)
    run.write()
    before = {path: path.stat().st_mtime_ns for path in run.directory.parent.rglob("*")}
    opened(run.directory)(PEAK)
    entries = list(summaries.iterdir())
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes().replace(b"d\0\0\0", b"e\0\0\0"))  # 100 becomes 101
    assert opened(run.directory)(PEAK) == [(100,)]
    summaries.rename(summaries.with_name("moved"))
    summaries.write_text("in the way")
    assert opened(run.directory)(PEAK) == [(100,)]
    assert {path: path.stat().st_mtime_ns for path in run.directory.parent.rglob("*")} == before


def test_the_entries_used_longest_ago_go_first(summaries, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 3_000_000)
    store = cache.Cache(summaries)
    for age, key in enumerate("abcd"):
        store.put(key, {"rows": pack(pa.table({"noise": [os.urandom(1_000_000)]}))})
        os.utime(summaries / key, (age, age))
    store.get("a")
    store.trim()
    assert [key for key in "abcd" if store.get(key)] == ["a", "d"]
