"""The probe's cache, and what happens when there can be no probe."""

import shutil
import time

import pytest

from support import jobs
from support.traces import memtrace_lines, values

SMALL = jobs.JOBS / "recorder" / "small.py"


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    return tmp_path_factory.mktemp("objects")


@pytest.fixture
def fresh(tmp_path, objects):
    """The variables of a job whose cache is empty."""
    (tmp_path / "temporary").mkdir()
    return {
        "TORCH_MEMTRACE_CACHE": tmp_path / "cache",
        "TMPDIR": tmp_path / "temporary",
        "CXX": jobs.ROOT / "tests" / "support" / "compiler",
        "OBJECTS": objects,
        "CALLS": tmp_path / "calls",
    }


def links(variables):
    return variables["CALLS"].read_text().count("link") if variables["CALLS"].exists() else 0


def modes(job):
    return values(job, "SELECT mode FROM trace_health")


def test_eight_ranks_on_an_empty_cache_build_once(tmp_path, fresh):
    job = jobs.run(tmp_path, SMALL, ranks=8, env=fresh)
    assert (modes(job), links(fresh), job.stderr.count("building the probe")) == (["native"] * 8, 1, 1)


def test_a_killed_build_a_corrupt_entry_and_a_cache_open_to_others_are_never_loaded(tmp_path, fresh):
    builder = jobs.start(tmp_path / "killed", SMALL, env=fresh | {"HANG": 1})
    deadline = time.monotonic() + 300
    while not list(tmp_path.glob("cache/*/build-*/probe.so")) and time.monotonic() < deadline:
        time.sleep(0.1)
    jobs.end(builder)
    assert modes(jobs.run(tmp_path / "after", SMALL, env=fresh)) == ["native"]
    assert (links(fresh), list(tmp_path.glob("cache/*/build-*"))) == (2, [])

    (library,) = tmp_path.glob("cache/*/probe-*.so")
    content = bytearray(library.read_bytes())
    content[len(content) // 2] ^= 0xFF
    library.write_bytes(content)
    assert (modes(jobs.run(tmp_path / "corrupt", SMALL, env=fresh)), links(fresh)) == (["native"], 3)

    (tmp_path / "cache").chmod(0o777)
    job = jobs.run(tmp_path / "open", SMALL, env=fresh | {"CXX": "no-such-compiler"})
    assert modes(job) == ["fallback"] and not job.truth[0]["has_probe"]
    assert "another user could write to" in memtrace_lines(job)[0]


def test_an_unusable_home_costs_nothing_but_a_line(tmp_path, fresh):
    (tmp_path / "home").touch()  # not even root can create anything below a file
    variables = fresh | {"HOME": tmp_path / "home", "XDG_CACHE_HOME": None, "TORCH_MEMTRACE_CACHE": None}
    job = jobs.run(tmp_path / "job", SMALL, env=variables)
    assert modes(job) == ["native"]
    assert "TORCH_MEMTRACE_CACHE" in memtrace_lines(job)[0]


@pytest.mark.parametrize(
    "variables, reason",
    [({"CXX": shutil.which("false")}, "did not compile"), ({"SABOTAGE": 1}, "failed its self-test")],
    ids=["build", "self-test"],
)
def test_a_failure_gives_fallback_mode_and_says_where_the_log_is(tmp_path, fresh, variables, reason):
    job = jobs.run(tmp_path, SMALL, env=fresh | variables)
    assert modes(job) == ["fallback"]
    (log,) = tmp_path.glob("cache/*/build.log")
    notice, _ = memtrace_lines(job)
    assert reason in notice and str(log) in notice


def test_a_version_that_the_probe_was_not_tried_on_is_refused(monkeypatch):
    from torch_memtrace.probe import support

    support.require_support()
    monkeypatch.setattr(support, "NEWEST_TORCH", (2, 8))
    with pytest.raises(support.ProbeUnavailable, match=r"torch 2\.\d+ is not supported"):
        support.require_support()


def test_doctor_reports_a_sound_environment_and_a_broken_one(tmp_path):
    sound = jobs.memtrace("doctor", cwd=tmp_path)
    assert (sound.returncode, "self-tested" in sound.stdout) == (0, True)
    variables = {"TORCH_MEMTRACE_CACHE": tmp_path / "cache", "CXX": "absent", "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    broken = jobs.memtrace("doctor", cwd=tmp_path, env=variables)
    assert (broken.returncode, broken.stdout.count("problem")) == (1, 2)
