"""Input that is broken or hostile gets a quick, clear refusal, and leaves nothing behind."""

import gzip
import json
import os
import pickle
import resource
import stat
import struct
import tempfile
import time
import zipfile

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import memtrace_analysis
from formats.files import BASE, MIB, entry, memory_event, profile, segment, span
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.importers import convert
from support import jobs

SNAPSHOT = {"segments": [segment(MIB, -MIB)], "device_traces": [[entry("alloc", BASE, MIB, time_us=10**15)]]}


class MakesADirectory:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", method) as archive:
            for name, content in members:
                archive.writestr(name, content)
        file.seek(0)
        return file.read()


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


def expanding_rows():
    """A small stream whose one buffer says that it holds 8 GiB."""
    rows, sink = pa.record_batch({"seq": [0] * 12_345}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_batch(rows)
    return sink.getvalue().to_pybytes().replace(struct.pack("<q", 8 * 12_345), struct.pack("<q", 8 << 30))


def shared_entries():
    entries = [entry("alloc", BASE, 512)] * 20_000
    return pickle.dumps({"segments": [], "device_traces": [entries] * 100})


BROKEN = {
    "global": (lambda: pickle.dumps({"segments": MakesADirectory()}), "names a Python global"),
    "global, protocol 2": (lambda: pickle.dumps(MakesADirectory(), 2), "names a Python global"),
    "global, protocol 0": (lambda: pickle.dumps(MakesADirectory(), 0), "global"),
    "other pickle": (lambda: pickle.dumps({"weights": [1.5]}), "not a memory snapshot"),
    "empty snapshot": (lambda: pickle.dumps({"segments": [], "device_traces": [[]]}), "no memory in it"),
    "wrong types": (lambda: pickle.dumps({"segments": [{"address": "x"}]}), "not a valid memory snapshot"),
    "cut pickle": (lambda: pickle.dumps(SNAPSHOT)[:-40], "cut short"),
    "cut json": (lambda: json.dumps(profile()).encode()[:-40], "cut short"),
    "cut gzip": (lambda: gzip.compress(json.dumps(profile()).encode())[:-20], "cut short"),
    "cut zip": (lambda: zipped([("a", "a" * 100)])[:-30], "cut short"),
    "no memory events": (lambda: json.dumps({"traceEvents": [span("aten::mm", 1, 1)]}).encode(), "profile_memory=True"),
    "other json": (lambda: b'{"lr": 1}', "not a torch.profiler trace"),
    "empty": (lambda: b"", "is empty"),
    "web page": (lambda: b"\n<!DOCTYPE html>", "raw file"),
    "lfs pointer": (lambda: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "dot dot": (lambda: zipped([("run/../../../escaped", "x")]), "outside the archive"),
    "dot dot, windows": (lambda: zipped([("..\\..\\escaped", "x")]), "outside the archive"),
    "absolute": (lambda: zipped([("C:/escaped", "x")]), "outside the archive"),
    "link": (lambda: zipped([(link("run"), ".."), ("run/escaped", "x")]), "a link"),
    "file and folder": (lambda: zipped([("a", "x"), ("a/b", "x")]), "damaged"),
    "other zip": (lambda: zipped([("model/data.pkl", "x")]), "torch.save"),
    "newer bundle": (lambda: zipped([("manifest.json", '{"bundle_version": 2}')]), "newer memtrace"),
    "lost member": (lambda: zipped([("manifest.json", '{"bundle_version": 1, "files": {"a": 1}}')]), "lacks 'a'"),
}
EXPANDING = {
    "gzip": lambda: gzip.compress(b'{"traceEvents": [') + gzip.compress(b" " * 16 * MIB) * 600,
    "zip": lambda: zipped([("run/process/events-000000.arrows", bytes(80 * MIB))]),
    "zstd": lambda: zipped([("run/process/events-000000.arrows", expanding_rows())]),
    "memo": lambda: b"\x80\x04]r\xff\xff\xff\x7f.",
    "containers": lambda: b"\x80\x04" + b"]" * 30 * MIB + b".",
    "shared references": shared_entries,
    "nested json": lambda: b'{"traceEvents": [' + b"[" * 500_000,
    "long json value": lambda: b'{"traceName": "' + b"a" * 20 * MIB + b'"}',
}


@pytest.mark.parametrize("name", BROKEN)
def test_broken_input_is_refused_by_its_cause_and_leaves_nothing(name, tmp_path, monkeypatch):
    make, words = BROKEN[name]
    (tmp_path / "input").write_bytes(make())
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MemtraceError, match=words):
        memtrace_analysis.open("input")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["input", "tmp"]


@pytest.mark.parametrize("name", EXPANDING)
def test_input_that_expands_is_refused_quickly_under_a_memory_cap(name, tmp_path):
    (tmp_path / "input").write_bytes(EXPANDING[name]())
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime, time.monotonic()
    result = jobs.memtrace(
        "sql",
        "FROM peaks",
        tmp_path / "input",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2),
    )
    assert (result.returncode, "past memtrace's limit" in " ".join(result.stderr.split())) == (2, True), result.stderr
    assert min(resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before, time.monotonic() - started) < 5


def test_a_tuple_nested_deep_enough_to_overflow_the_stack_is_never_built(tmp_path):
    (tmp_path / "input").write_bytes(b"\x80\x04})" + b"\x85" * 2_000_000 + b"Ns.")
    result = jobs.memtrace("sql", "FROM peaks", tmp_path / "input")
    assert (result.returncode, "no snapshot has" in " ".join(result.stderr.split())) == (2, True)


def converts_or_refuses(content, directory):
    (directory / "input").write_bytes(content)
    try:
        assert convert(directory / "input", directory) == []
    except MemtraceError as error:
        assert str(error).startswith("input ")


@given(
    st.sampled_from([pickle.dumps(SNAPSHOT), json.dumps(profile()).encode(), zipped([("a", pickle.dumps(SNAPSHOT))])]),
    st.data(),
)
def test_a_changed_byte_never_causes_an_internal_error(tmp_path_factory, content, data):
    changed = bytearray(content)
    changed[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    converts_or_refuses(bytes(changed), tmp_path_factory.mktemp("changed"))


ANYTHING = st.sampled_from(
    [None, True, -1, 0, 200, 2**31, 2**62 - 1, 2**70, 1.5, float("nan"), "", "\ud800", [], [[]], {}, {"a": 1}]
)


@given(st.sampled_from(["snapshot", "profile"]), ANYTHING, st.data())
def test_a_value_of_any_type_in_any_place_never_causes_an_internal_error(tmp_path_factory, kind, value, data):
    events = [span("aten::mm", 1, 9, **{"Sequence number": 1}), memory_event(2, 512, BASE, 512)]
    document = json.loads(json.dumps(SNAPSHOT if kind == "snapshot" else {"traceEvents": events}))
    containers, places = [document], []
    for container in containers:
        for key in container if isinstance(container, dict) else range(len(container)):
            places.append((container, key))
            containers += [container[key]] if isinstance(container[key], dict | list) else []
    container, key = places[data.draw(st.integers(0, len(places) - 1))]
    container[key] = value
    content = pickle.dumps(document) if kind == "snapshot" else json.dumps(document).encode()
    converts_or_refuses(content, tmp_path_factory.mktemp("typed"))
