"""The probe's cache, copying a probe to a machine with no compiler, and what happens when there can be no probe.

The compiler here is a stand-in that hands over the probe which this environment has built for real.
"""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import jobs
from support.traces import memtrace_lines, values
from torch_memtrace.probe import cache

JOB = jobs.JOBS / "recorder" / "building.py"


@pytest.fixture(scope="module")
def doctor(tmp_path_factory):
    result = jobs.memtrace("doctor", "--format", "json", cwd=tmp_path_factory.mktemp("doctor"))
    assert result.returncode == 0, result.stdout
    return {row["check"]: row["detail"] for row in json.loads(result.stdout)["rows"]}


@pytest.fixture(scope="module")
def probe(doctor):
    return max(Path(doctor["probe"].partition(", in ")[2]).glob("probe-*.so"), key=lambda file: file.stat().st_mtime)


@pytest.fixture
def fresh(tmp_path, probe):
    """The variables of a job whose cache is empty."""
    (tmp_path / "temporary").mkdir()
    return {
        "TORCH_MEMTRACE_CACHE": tmp_path / "cache",
        "TMPDIR": tmp_path / "temporary",
        "CXX": jobs.ROOT / "tests" / "support" / "compiler",
        "PROBE": probe,
        "CALLS": tmp_path / "calls",
    }


@pytest.fixture
def no_compiler(tmp_path, fresh):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "env").symlink_to(shutil.which("env"))
    return fresh | {"CXX": "", "PATH": tmp_path / "bin"}


def links(variables):
    calls = variables["CALLS"].read_text().splitlines() if variables["CALLS"].exists() else []
    return [call for call in calls if call.startswith("link")]


def modes(job):
    return values(job, "SELECT mode FROM trace_health")


def altered(library, *replacements):
    """The library's bytes, with names in it changed."""
    content = library.read_bytes()
    for old, new in replacements:
        assert old in content
        content = content.replace(old, new.ljust(len(old), b"\0"))
    return content


def carry(probe, cache, content=None):
    """Copy the probe's directory, as it would be had another patch level of Python or another libc built it."""
    entry = cache / probe.parent.name
    entry.mkdir(parents=True)
    shutil.copy(probe.with_name("built-for.json"), entry)
    content = content or probe.read_bytes()
    (entry / f"probe-elsewhere-{hashlib.sha256(content).hexdigest()[:24]}.so").write_bytes(content)
    return entry


@pytest.mark.parametrize("ranks", [3, pytest.param(8, marks=pytest.mark.soak)])
def test_ranks_on_an_empty_cache_build_once_and_start_no_thread(tmp_path, fresh, ranks):
    job = jobs.run(tmp_path, JOB, ranks=ranks, env=fresh)
    assert (modes(job), len(links(fresh)), job.stderr.count("building the probe")) == (["native"] * ranks, 1, 1)
    assert [truth["threads_started"] for truth in job.truth] == [[]] * ranks


@pytest.mark.soak
def test_a_killed_build_a_corrupt_entry_and_a_cache_open_to_others_are_never_loaded(tmp_path, fresh, probe):
    entry = shutil.copytree(probe.parent, tmp_path / "cache" / probe.parent.name)
    for library in entry.glob("probe-*.so"):
        content = bytearray(library.read_bytes())
        content[len(content) // 2] ^= 0xFF
        library.write_bytes(content)
    builder = jobs.start(tmp_path / "killed", JOB, env=fresh | {"HANG": 1})
    while not list(entry.glob("build-*/probe.so")) and builder.poll() is None:
        time.sleep(0.1)
    jobs.end(builder)
    assert modes(jobs.run(tmp_path / "after", JOB, env=fresh)) == ["native"]
    assert (len(links(fresh)), list(entry.glob("build-*"))) == (2, [])

    (tmp_path / "cache").chmod(0o777)
    job = jobs.run(tmp_path / "open", JOB, env=fresh | {"CXX": "no-such-compiler"})
    assert modes(job) == ["fallback"] and not job.truth[0]["has_probe"]
    assert "another user could write to" in memtrace_lines(job)[0]


def test_where_locks_hold_on_one_node_only_anothers_build_and_library_are_left_alone(tmp_path, probe, monkeypatch):
    entry = tmp_path / "cache" / probe.parent.name
    theirs = entry / "build-0badc0de-elsewhere"
    theirs.mkdir(parents=True)

    def build_while_they_finish(carried, scratch, retry):
        shutil.copy(probe, entry)
        inodes.append((entry / probe.name).stat().st_ino)
        return Path(shutil.copy(probe, scratch / "probe.so"))

    inodes = []
    monkeypatch.setenv("TORCH_MEMTRACE_CACHE", str(entry.parent))
    monkeypatch.setattr(cache, "_adopt_or_build", build_while_they_finish)
    assert [cache.built_probe([]).stat().st_ino] == inodes and theirs.exists()


def test_an_unusable_home_costs_nothing_but_a_line(tmp_path, fresh):
    (tmp_path / "home").touch()  # not even root can create anything below a file
    variables = fresh | {"HOME": tmp_path / "home", "XDG_CACHE_HOME": None, "TORCH_MEMTRACE_CACHE": None}
    job = jobs.run(tmp_path / "job", JOB, env=variables)
    assert modes(job) == ["native"]
    assert "TORCH_MEMTRACE_CACHE" in memtrace_lines(job)[0]


@pytest.mark.parametrize("reason", ["did not compile", "failed its self-test"])
def test_a_failure_gives_fallback_mode_and_says_where_the_log_is(tmp_path, fresh, probe, reason):
    (tmp_path / "wrong-lines.so").write_bytes(altered(probe, (b"PyCode_Addr2Line\0", b"getpid")))
    fault = {"REFUSE": "core.cpp"} if reason == "did not compile" else {"PROBE": tmp_path / "wrong-lines.so"}
    job = jobs.run(tmp_path, JOB, env=fresh | fault)
    assert modes(job) == ["fallback"]
    (log,) = tmp_path.glob("cache/*/build.log")
    notice, _ = memtrace_lines(job)
    assert reason in notice and str(log) in notice


def test_hooks_that_cannot_be_installed_are_named_and_leave_no_segments_without_blocks(tmp_path, fresh, probe):
    jobs.on_gpus(1, tmp_path, simulator=())  # skips a CPU build, whose probe has none of these
    hooks = {
        "cuda_allocations": b"_ZN3c1027reportMemoryUsageToProfiler",
        "context_lines": b"cudaSetDevice\0",
        "pinned_blocks": b"cudaFreeHost\0",
        "library_memory": b"cudnnCreate\0",
    }
    (tmp_path / "blind.so").write_bytes(altered(probe, *((symbol, b"absent") for symbol in hooks.values())))
    variables = fresh | {"PROBE": tmp_path / "blind.so", "REFUSE": "cuda_cudnn.cpp"}
    job = jobs.run(tmp_path, JOB, gpus=1, simulator=(), env=variables)
    ((mode, missing),) = values(job, "SELECT mode, missing FROM trace_health")
    assert (mode, {note.partition(":")[0] for note in missing}) == ("native", set(hooks))
    assert values(job, "FROM segments") == values(job, "FROM peaks WHERE device LIKE 'cuda%'") == []
    (link,) = links(fresh)
    assert "cuda_nccl.o" in link and "cuda_cudnn.o" not in link


def test_what_doctor_says_to_copy_loads_with_no_compiler(tmp_path, no_compiler, doctor, probe):
    (name,) = re.findall(r"copy (\S+)", doctor["copying"])
    shutil.copytree(probe.parents[1] / name, tmp_path / "cache" / name)
    job = jobs.run(tmp_path, JOB, env=no_compiler)
    assert (modes(job), len(memtrace_lines(job))) == (["native"], 1)


@pytest.mark.soak
def test_a_read_only_probe_from_another_system_is_tested_and_then_used(tmp_path, no_compiler, probe):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        jobs.unavailable("a read-only mount needs a namespace")
    cache = carry(probe, tmp_path / "cache").parent
    script = f'{shutil.which("mount")} --bind -o ro "$0" "$0" && exec "$@"'
    command = [shutil.which("unshare"), "-rm", "/bin/sh", "-c", script, cache, sys.executable, JOB]
    subprocess.run(command, cwd=tmp_path, env=jobs.environment(**no_compiler), check=True)
    assert modes(tmp_path / "memtrace-runs") == ["native"]
    (kept,) = tmp_path.glob("temporary/memtrace-probes-*/*/probe-*.so")
    assert kept.name == probe.name


def test_a_carried_probe_that_needs_a_newer_libc_says_so(tmp_path, no_compiler, probe):
    version = max(re.findall(rb"GLIBC_2\.\d\d\0", probe.read_bytes()))
    carry(probe, tmp_path / "cache", altered(probe, (version, b"GLIBC_9.99")))
    job = jobs.run(tmp_path, JOB, env=no_compiler)
    assert modes(job) == ["fallback"]
    assert re.search("built elsewhere.*GLIBC_9.99' not found.*no C\\+\\+ compiler", memtrace_lines(job)[0])


def test_doctor_says_what_a_carried_probe_is_for_and_how_to_get_one_that_fits(tmp_path, no_compiler, probe):
    label = carry(probe, tmp_path / "cache").rename(tmp_path / "cache" / "another") / "built-for.json"
    label.write_text(json.dumps(json.loads(label.read_text()) | {"torch": "2.7.0"}))
    variables = no_compiler | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    result = jobs.memtrace("doctor", "--format", "json", cwd=tmp_path, env=variables)
    problems = {row["check"]: row["detail"] for row in json.loads(result.stdout)["rows"] if row["status"] == "problem"}
    assert (result.returncode, set(problems)) == (1, {"autoload", "probe"})
    assert "is for torch 2.7.0, not" in problems["probe"]
    assert "-c conda-forge gxx" in problems["probe"] and "copy what it names" in problems["probe"]


@pytest.mark.parametrize(
    "bound, value, refusal",
    [("OLDEST_TORCH", (9, 0), r"torch 2\.\d+ is not supported"), ("NEWEST_PYTHON", (3, 9), r"Python 3\.\d+ is not")],
)
def test_an_old_torch_and_a_new_python_are_refused(monkeypatch, bound, value, refusal):
    from torch_memtrace.probe import support

    support.require_support()
    monkeypatch.setattr(support, bound, value)
    with pytest.raises(support.ProbeUnavailable, match=refusal):
        support.require_support()
