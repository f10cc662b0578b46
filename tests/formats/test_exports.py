import pickle
from collections import Counter, defaultdict

import pyarrow.parquet as pq
import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

import memtrace_analysis
from formats.files import ask, peaks, profile, write_json
from memtrace_analysis.engine.definitions import public_views
from memtrace_analysis.exports import perfetto, snapshot
from memtrace_analysis.exports.output_files import new_file
from memtrace_analysis.readers.runs import Run
from support.command import memtrace

LEVELS = "SELECT peak_allocated_bytes, end_allocated_bytes, end_reserved_bytes FROM peaks WHERE device = 'cuda:0'"


def export(module, trace, path, **options):
    with memtrace_analysis.open(trace) as opened:
        module.export(opened._database, path, force=False, **options)
    return path


def read_tracks(path):
    """The events of each (group, track), as Perfetto's own classes parse them."""
    trace = Trace.FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size
    described, tracks = {}, defaultdict(list)
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        if packet.HasField("track_descriptor"):
            described[packet.track_descriptor.uuid] = packet.track_descriptor
            continue
        track = described[packet.track_event.track_uuid]
        assert track.HasField("counter") == (packet.track_event.type == TrackEvent.TYPE_COUNTER)
        group = described[track.parent_uuid].process.process_name.partition(" on ")[0]
        tracks[group, track.name].append((packet.timestamp, packet.track_event))
    return tracks


@pytest.mark.parametrize("most_exact_events", [10**6, 0])
def test_perfetto_counters_reach_the_peak(history_job, tmp_path, monkeypatch, most_exact_events):
    monkeypatch.setattr(perfetto, "_MAX_EXACT_EVENTS", most_exact_events)
    tracks = read_tracks(export(perfetto, history_job.trace, tmp_path / "trace"))
    highest = max(event.counter_value for _, event in tracks["rank 0", "cuda:0 allocated"])
    assert highest == history_job.truth[0]["whole"]["peak"]
    assert {"used (NVML)", "tensors", "context"} <= {name for group, name in tracks if group == "GPU 0"}
    assert "out of memory on cuda:0" in [event.name for _, event in tracks["rank 0", "events"]]


@pytest.mark.soak
def test_perfetto_shows_steps_collectives_and_rpc_flows(secrets_job, tmp_path):
    tracks = read_tracks(export(perfetto, secrets_job.trace, tmp_path / "trace"))
    assert "step 59" in [event.name for _, event in tracks["rank 1", "steps"]]
    assert Counter(event.name for _, event in tracks["rank 1", "collectives"])["all_reduce"] == 60
    by_track = defaultdict(list)
    for ts_ns, event in tracks["rank 1", "collectives"]:
        by_track[event.track_uuid].append((ts_ns, event.type))
    for events in by_track.values():
        assert [ts_ns for ts_ns, _ in events] == sorted(ts_ns for ts_ns, _ in events)
        assert [kind for _, kind in events] == [TrackEvent.TYPE_SLICE_BEGIN, TrackEvent.TYPE_SLICE_END] * (
            len(events) // 2
        )
    sent, served = (
        {flow for _, event in tracks[track] if "serve" in event.name for flow in event.flow_ids}
        for track in (("rank 0", "RPC sent"), ("rank 1", "RPC served"))
    )
    assert sent and sent == served


def test_pytorchs_viewer_accepts_the_snapshot(history_job, tmp_path):
    from torch.cuda import _memory_viz

    exported = pickle.loads(export(snapshot, history_job.trace, tmp_path / "s.pickle").read_bytes())
    assert "total_reserved" in _memory_viz.segsum(exported)
    assert "raise OutOfMemoryError" in _memory_viz.trace(exported)
    assert "formats_history.py" in _memory_viz.memory(exported, format_flamegraph=str)
    assert "<html" in _memory_viz.trace_plot(exported)
    assert "<html" in _memory_viz.segment_plot(exported)


@pytest.mark.parametrize("most_events", [10**6, 40])
@pytest.mark.parametrize("source", ["memtrace-runs", "late.pickle", "profile.json"])
def test_an_exported_snapshot_imports_back_to_the_same_peak(history_job, tmp_path, monkeypatch, source, most_events):
    monkeypatch.setattr(snapshot, "MAX_EVENTS", most_events)
    (before,) = ask(history_job.directory / source, LEVELS)
    (after,) = ask(export(snapshot, history_job.directory / source, tmp_path / "s.pickle"), LEVELS)
    assert after == (before | {"end_reserved_bytes": after["end_reserved_bytes"]} if "json" in source else before)


def test_several_ranks_export_to_a_directory_or_one_at_a_time(tmp_path):
    job = tmp_path / "job"
    job.mkdir()
    for rank, size in enumerate((512, 2048, 1024)):
        write_json(job / f"rank{rank}.json", profile(size))
    assert peaks(export(snapshot, job, tmp_path / "all")) == peaks(job)
    assert peaks(export(snapshot, job, tmp_path / "fullest.pickle")) == {(0, "cuda:0"): 2048}
    assert peaks(export(snapshot, job, tmp_path / "chosen.pickle", rank=2)) == {(0, "cuda:0"): 1024}


def test_a_job_with_no_gpu_has_no_snapshot(secrets_job, tmp_path):
    result = memtrace("export", secrets_job.trace, "--to", "snapshot", "-o", tmp_path / "s")
    assert (result.returncode, "only GPU memory" in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_parquet_holds_every_public_view(history_job, tmp_path):
    result = memtrace("export", history_job.trace, "--to", "parquet", "-o", tmp_path / "views")
    assert result.returncode == 0, result.stderr
    assert {file.stem for file in (tmp_path / "views").iterdir()} == set(public_views())
    assert pq.read_table(tmp_path / "views" / "peaks.parquet").to_pylist() == ask(history_job.trace, "FROM peaks")


@pytest.mark.parametrize(
    "command", [["bundle"], *(["export", "--to", to] for to in ("perfetto", "snapshot", "parquet"))]
)
def test_no_command_replaces_a_file_without_force(tmp_path, command):
    source = write_json(tmp_path / "profile.json", profile())
    precious = tmp_path / "out" / "peaks.parquet"
    precious.parent.mkdir()
    precious.write_text("precious")
    arguments = [*command, source, "-o", precious.parent if "parquet" in command else precious]
    refused = memtrace(*arguments)
    assert (refused.returncode, "--force" in refused.stderr) == (2, True)
    assert [file.read_text() for file in precious.parent.iterdir()] == ["precious"]
    assert memtrace(*arguments, "--force").returncode == 0
    assert precious.read_bytes() != b"precious"


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out").write_text("old")
    with (
        pytest.raises(KeyboardInterrupt),
        new_file(tmp_path / "out", Run(tmp_path, [], 0, (0,), {}), force=True) as draft,
    ):
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
