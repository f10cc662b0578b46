import json
import random
import shutil
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memtrace_analysis
from formats.files import MIB, ask, bundle, findings, peaks
from memtrace_analysis.engine.definitions import public_views
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.exports.bundle import write_bundle
from memtrace_analysis.exports.excerpts import EventLog
from memtrace_analysis.readers.processes import read_process
from memtrace_analysis.text.units import format_size
from support import synthetic
from support.command import memtrace
from torch_memtrace.schema import Kind

NAMING = {"host", "gpu_uuid", "script", "rpc_name", "exit_message", "group_description", "region", "stack", "function"}
AT_THE_PEAK = "SELECT rank, device, line, category, bytes, blocks, exact FROM site_holders WHERE moment = 'peak'"
PEAKS = "SELECT rank, device, peak_allocated_bytes, peak_reserved_bytes, peak_ns FROM peaks"


def views(trace, keep=lambda column: True):
    with memtrace_analysis.open(trace) as opened:
        tables = {view: opened.sql(f"FROM {view}").rows for view in public_views() if view != "facts"}
    return {
        view: unordered(rows.select(list(filter(keep, rows.column_names))).to_pylist()) for view, rows in tables.items()
    }


def unordered(rows):
    return sorted(map(repr, rows))


def essence(found):
    return [[finding[key] for key in ("kind", "severity", "ranks", "device", "bytes", "line")] for finding in found]


def test_an_unredacted_bundle_gives_exactly_the_runs_views(history_job, tmp_path):
    assert views(bundle(history_job.trace, tmp_path / "b.zip", redact=False)) == views(history_job.trace)


def test_a_redacted_bundle_gives_the_same_answers_under_other_names(secrets_job, secrets_bundle):
    def unnamed(column):
        return column not in NAMING and not column.endswith("file")

    assert views(secrets_bundle[0], unnamed) == views(secrets_job.trace, unnamed)
    assert essence(findings(secrets_bundle[0])) == essence(findings(secrets_job.trace)) != []


@pytest.mark.parametrize("system", ["macOS", "Windows", "unpacked"])
def test_a_bundle_that_was_unpacked_and_zipped_again_opens(history_bundle, tmp_path, system):
    again = tmp_path / "again.zip"
    with zipfile.ZipFile(history_bundle) as source, zipfile.ZipFile(again, "w", zipfile.ZIP_DEFLATED) as archive:
        source.extractall(tmp_path / "unpacked")
        archive.writestr("bundle 2/", "")
        for name in reversed(source.namelist()):
            folder, _, file = f"bundle 2/{name}".rpartition("/")
            archive.writestr(f"{folder}/{file}".replace("/", "\\" if system == "Windows" else "/"), source.read(name))
            if system == "macOS":
                archive.writestr(f"__MACOSX/{folder}/._{file}", b"\0\5\26\7")
    assert peaks(tmp_path / "unpacked" if system == "unpacked" else again) == peaks(history_bundle)


def test_every_attempt_and_node_is_kept_with_its_exit_state(tmp_path):
    nodes = [synthetic.Run(tmp_path / "runs" / host, host=host) for host in ("a", "b")]
    for attempt in range(2):
        for rank, node in enumerate(nodes):
            ending = {"state": "clean"} if attempt else None
            process = node.process(rank=rank, world_size=2, endpoint="a:1", attempt=attempt, exit=ending)
            process.alloc(MIB * (attempt + 1), process.site())
    for node in nodes:
        node.write()
    path = bundle(tmp_path / "runs", tmp_path / "b.zip")
    for attempt, state in enumerate(["killed", "clean"]):
        with memtrace_analysis.open(path, attempt=attempt) as trace:
            rows = trace.sql(
                "SELECT host, exit_state, peak_allocated_bytes FROM processes JOIN peaks USING (host) ORDER BY 1"
            ).rows
        assert [list(row.values()) for row in rows.to_pylist()] == [
            [f"host-{n}", state, MIB * (attempt + 1)] for n in range(2)
        ]


def test_making_a_bundle_leaves_nothing_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_MEMTRACE_CACHE", str(tmp_path / "cache"))
    run = synthetic.Run(tmp_path / "run")
    run.process(rank=0).alloc(MIB)
    bundle(run.write(), tmp_path / "b.zip")
    assert not (tmp_path / "cache").exists()
    assert peaks(run.directory) and any((tmp_path / "cache" / "summaries").iterdir())


def test_a_bundle_remembers_that_its_run_was_damaged(history_job, tmp_path):
    shutil.copytree(history_job.trace, tmp_path / "runs")
    (events,) = (tmp_path / "runs").rglob("events-*0.arrows")
    events.write_bytes(events.read_bytes()[:-100])
    with memtrace_analysis.open(bundle(tmp_path / "runs", tmp_path / "b.zip")) as trace:
        assert "cut short in the original" in " ".join(trace.sql("FROM peaks").notes)
        assert trace.sql("SELECT sum(damaged_files) FROM trace_health").rows[0][0].as_py() == 1
        assert {check.result for check in trace.diagnose().checks if check.kind == "leak"} == {"unknown"}
    checked = memtrace("check", tmp_path / "b.zip", "--max-peak", "1TiB")
    assert checked.returncode != 0 and ("damaged" in checked.stdout or "died" in checked.stdout)


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """Rank 9 of 12 peaks early, in cycles that only the collector frees, and runs out of memory at the end."""
    run, sizes = synthetic.Run(tmp_path_factory.mktemp("long") / "run"), random.Random(0)
    for rank in range(12):
        process = run.process(rank=rank, world_size=12, gpus=[f"GPU-{rank}"], exit={"state": "clean"})
        churn, garbage = process.site(line=5), process.site(line=9)
        process.alloc(64 * MIB, process.site(line=2))
        for step in range(12_000 if rank == 9 else 300):
            if rank == 9 and step == 100:
                for block in [process.alloc(100 * MIB, garbage) for _ in range(30)]:
                    process.free(block, freed_in="gc")
            process.free(process.alloc(512 * sizes.randrange(1, 10**4), churn, address=512 * sizes.getrandbits(36)))
            if step % 5000 == 4999:
                process.roll()
    failing = run.processes[9]
    failing.alloc(7 * MIB, failing.site(line=40))
    failing.oom(20 << 30, failing.site(line=41), largest_free_bytes=0, device_free_bytes=15 << 30)
    failing.facts["exit"] = {"state": "exception", "type": "OutOfMemoryError", "message": "CUDA out of memory."}
    return run.write()


@pytest.mark.parametrize(("max_size", "every_rank"), [(180_000, True), (30_000, False)])
def test_a_thinned_bundle_fits_and_keeps_findings_peaks_and_the_failure(long_run, tmp_path, max_size, every_rank):
    path = bundle(long_run, tmp_path / "b.zip", max_size)
    assert 0.5 * max_size < path.stat().st_size <= max_size
    with memtrace_analysis.open(path) as thinned, memtrace_analysis.open(long_run) as whole:
        ranks = thinned.sql("SELECT rank FROM processes").rows["rank"].to_pylist()
        assert 9 in ranks and (len(ranks) == 12) == every_rank
        for statement in (PEAKS, AT_THE_PEAK, "SELECT rank, line, bytes FROM holders WHERE moment = 'oom'"):
            kept = [row for row in whole.sql(statement).rows.to_pylist() if row["rank"] in ranks]
            assert unordered(thinned.sql(statement).rows.to_pylist()) == unordered(kept)
        rise = "SELECT count(*) AS n FROM _events WHERE rank = 9 AND kind = _kind('alloc') AND bytes = $size"
        assert thinned.sql(rise, size=100 * MIB).rows.to_pylist() == [{"n": 30}]  # the events that led to the peak
        last = "SELECT bytes FROM allocations WHERE rank = 9 ORDER BY allocation_id DESC LIMIT 100"
        assert thinned.sql(last).rows == whole.sql(last).rows
        assert (
            essence(thinned.diagnose().to_json()["findings"]) == essence(whole.diagnose().to_json()["findings"]) != []
        )
        for column in ("facts", "fixes"):
            assert thinned.diagnose().rows[column].to_pylist() == whole.diagnose().rows[column].to_pylist()
        assert "thinned" in " ".join(thinned.sql(PEAKS).notes)
    left_out = " ".join(json.loads(zipfile.ZipFile(path).read("manifest.json"))["thinned"])
    assert "The summaries and the allocations" in left_out and ("No allocations" in left_out) != every_rank


@pytest.mark.soak
def test_a_peak_of_very_many_blocks_is_kept_without_events_or_is_said_to_be_left_out(tmp_path):
    run, sizes = synthetic.Run(tmp_path / "run"), random.Random(0)
    process = run.process(rank=0)
    process.peaks[0] = [{"allocated": 1 << 60}]  # so that it does not take a checkpoint at each new peak
    sites = [process.site(line=line) for line in (1, 2)]
    for number in range(10_000):
        process.alloc(512 * sizes.randrange(1, 1000), sites[number % 2], address=512 * sizes.getrandbits(36))
    process.peaks.clear()
    process.oom(20 << 30, sites[0])
    for block in sizes.sample(list(process.live.values()), 8000):
        process.free(block)
    process.facts["exit"] = {"state": "exception", "type": "OutOfMemoryError"}
    by_line = "SELECT line, bytes FROM site_holders WHERE moment = 'peak' ORDER BY line"
    without_events = bundle(run.write(), tmp_path / "peak.zip", 250_000)
    assert not [name for name in zipfile.ZipFile(without_events).namelist() if "events" in name]
    assert ask(without_events, by_line) == ask(run.directory, by_line)

    path = bundle(run.directory, tmp_path / "b.zip", 30_000)
    assert path.stat().st_size <= 30_000
    assert essence(findings(path)) == essence(findings(run.directory)) != []
    summary = zipfile.ZipFile(path).read("summary.md").decode()
    assert [format_size(row["bytes"]) in summary for row in ask(run.directory, by_line)] == [True, True]
    with memtrace_analysis.open(path) as trace:
        assert "No allocations of rank 0 are kept" in " ".join(trace.sql(PEAKS).notes)


@pytest.mark.soak
def test_a_thousand_ranks_fit_with_the_one_that_failed_and_the_highest_peak(tmp_path):
    run = synthetic.Run(tmp_path / "run")
    for rank in range(1000):
        process = run.process(rank=rank, world_size=1000, host=f"node{rank // 8}", gpus=[f"GPU-{rank}"])
        process.alloc((900 if rank == 640 else 100) * MIB, process.site())
    failing = run.processes[777]
    failing.oom(20 << 30, failing.site(line=41))
    failing.facts["exit"] = {"state": "exception", "type": "OutOfMemoryError"}
    with memtrace_analysis.open(run.write()) as trace:
        written = write_bundle(trace._database.run, tmp_path / "b.zip", max_size=150_000, redact=True)
    assert 100_000 < (tmp_path / "b.zip").stat().st_size <= 150_000
    kept = peaks(tmp_path / "b.zip")
    assert (kept[640, "cuda:0"], kept[777, "cuda:0"]) == (900 * MIB, 100 * MIB)
    assert ("oom", [777]) in [(finding["kind"], finding["ranks"]) for finding in findings(tmp_path / "b.zip")]
    assert "No allocations of ranks" in written.summary and len(written.summary) < 8000


def test_each_attempt_of_a_thinned_bundle_keeps_its_own_findings_and_peak(tmp_path):
    run, sizes = synthetic.Run(tmp_path / "run"), random.Random(0)
    for attempt in range(2):
        process = run.process(rank=0, world_size=1, attempt=attempt)
        site = process.site()
        for _ in range(4000):
            process.free(process.alloc(512 * sizes.randrange(1, 10**4), site, address=512 * sizes.getrandbits(36)))
    run.processes[0].oom(20 << 30, site)
    run.processes[0].facts["exit"] = {"state": "exception", "type": "OutOfMemoryError"}
    path = bundle(run.write(), tmp_path / "b.zip", 50_000)
    assert path.stat().st_size <= 50_000
    for attempt in range(2):
        with (
            memtrace_analysis.open(path, attempt=attempt) as thinned,
            memtrace_analysis.open(run.directory, attempt=attempt) as whole,
        ):
            assert thinned.sql(PEAKS).rows == whole.sql(PEAKS).rows and "thinned" in " ".join(thinned.sql(PEAKS).notes)
            assert ("oom" in thinned.diagnose().rows["kind"].to_pylist()) == (attempt == 0)


def test_a_bundle_that_leaves_out_a_process_with_no_rank_cannot_pass_a_check(tmp_path):
    run = synthetic.Run(tmp_path / "run")
    for _ in range(12):  # they share a GPU, so each one that is left out lowers its peak
        process = run.process()
        process.alloc(100 * MIB, process.site())
    path = bundle(run.write(), tmp_path / "b.zip", 25_000)
    assert memtrace("check", run.directory, "--max-peak", "1100MiB").returncode == 1
    checked = memtrace("check", path, "--max-peak", "1100MiB")
    assert (checked.returncode, "leaves out processes" in checked.stdout) == (3, True)


def test_the_summary_shows_the_gpu_memory_that_the_question_breakdown_does(history_job, history_bundle):
    with memtrace_analysis.open(history_job.trace) as trace:
        parts = {row["part"]: row["bytes"] for row in trace.query("breakdown").rows.to_pylist()}
    shown = " | ".join(format_size(parts[part]) for part in ("tensors", "cache", "context"))
    assert shown in zipfile.ZipFile(history_bundle).read("summary.md").decode()


def test_a_size_too_small_for_the_findings_is_refused(tmp_path):
    (run := synthetic.Run(tmp_path / "run")).process(rank=0).alloc(MIB)
    with pytest.raises(MemtraceError, match="--max-size at least"):
        bundle(run.write(), tmp_path / "b.zip", 1000)


@settings(max_examples=15)
@given(st.lists(st.sampled_from("aafdcsmr"), min_size=1, max_size=30), st.randoms(use_true_random=False))
def test_a_checkpoint_made_at_any_event_is_the_state_at_that_event(tmp_path_factory, actions, choose):
    run = synthetic.Run(tmp_path_factory.mktemp("run"))
    process = run.process(rank=0)
    cut = choose.randrange(len(actions))
    for index, action in enumerate(actions):
        if action in "fd" and process.live:
            process.free(choose.choice(list(process.live.values())), deferred=action == "d")
        elif action == "c" and process.deferred:
            process.complete(choose.choice(list(process.deferred.values())))
        elif action == "r" and process.segments:
            process.release(choose.choice(list(process.segments.values())))
        elif action in "sm":
            process.segment(2 * MIB, address=4 * MIB * (index + 1), expandable=action == "m")
        else:
            process.alloc(512 * (index + 1), device=index % 2)
        if index == cut:
            seq, expected = process.seq, process._checkpoint([0, 1])
    run.write()
    made = EventLog(read_process(process.directory)).checkpoint(seq).to_pylist()

    def held(rows):
        return sorted(
            (r["kind"], r["device"], r["address"], r["bytes"], r["allocated"])
            for r in rows
            if r["kind"] > Kind.CHECKPOINT
        )

    assert held(made) == held(expected)
