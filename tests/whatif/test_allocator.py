"""The model against the real allocator: on the simulator under each setting, and in snapshots from real GPUs."""

import itertools
import math
from importlib.metadata import version

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

import memtrace_analysis
from memtrace_analysis import MemtraceError
from memtrace_analysis.whatif import settings
from memtrace_analysis.whatif.expandable import new_allocator
from memtrace_analysis.whatif.predictor import Predictor, devices_of
from memtrace_analysis.whatif.replay import Driver, Order
from support import jobs, public
from support.jobs import MIB

SETTINGS = [
    "",
    "expandable_segments:True",
    "max_split_size_mb:24",
    "max_split_size_mb:32,max_non_split_rounding_mb:40",
    "roundup_power2_divisions:4",
    "roundup_power2_divisions:[2:1,8:2,>:8]",
    "garbage_collection_threshold:0.7",
    "expandable_segments:True,roundup_power2_divisions:2",
    *["throw_on_cudamalloc_oom:True"] * (Version(version("torch")) >= Version("2.14")),
]
SCENARIOS = [f"{seed}:{text}" for text in SETTINGS for seed in (1, 2)]


@pytest.fixture(scope="module")
def job(record):
    machine = ["--memory-gib", 0.8, "--late-events"]
    return record(jobs.JOBS / "whatif" / "random_requests.py", *SCENARIOS, gpus=1, simulator=machine)


def truth_of(job, scenario):
    (truth,) = [truth for truth in job.truth if truth["scenario"] == scenario]
    return truth


@pytest.mark.core
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_random_requests_give_the_allocators_own_figures_after_each(job, scenario):
    truth, text = truth_of(job, scenario), scenario.partition(":")[2]
    with memtrace_analysis.open(job.directory / "runs" / scenario) as trace:
        fidelity = Predictor(trace._database, devices_of(trace._database)[0]).fidelity
    assert fidelity.allocations > 50 and fidelity.misplaced == 0

    limit = truth["total"] // 2 if "garbage" in text else math.inf
    model = new_allocator(settings.parse(text), Driver(fidelity.order), truth["total"], truth["room"], limit)
    pieces = {}
    for position, ((action, *arguments), allocated, reserved) in enumerate(truth["log"]):
        if action == "allocate":
            pieces[arguments[0]] = model.allocate(*arguments[1:])
        elif action == "empty":
            model.empty_cache()
        else:
            getattr(model, action)(pieces.pop(arguments[0]))
        expected = (None, None) if model.failures else (model.allocated, model.reserved)
        assert expected == (allocated, reserved), (position, action, arguments)


def test_the_requests_made_the_allocator_release_and_retry(job):
    assert sum(truth["num_alloc_retries"] > 0 for truth in job.truth) >= len(SCENARIOS) / 2


@pytest.mark.parametrize("name", ["tiny", "train_context_128", "train_context_1024", "windows_python_stacks"])
def test_every_address_of_a_real_gpus_snapshot_is_reproduced(name):
    path = public.trace(f"{name}.pickle")
    with memtrace_analysis.open(path) as trace:
        (row,) = trace.whatif().rows.to_pylist()
        (peaks,) = trace.sql("SELECT * FROM peaks WHERE gpu_id IS NOT NULL").rows.to_pylist()
        with pytest.raises(MemtraceError, match="Record the job"):
            trace.whatif(batch_size=8)
        assert trace.whatif(allocator="expandable_segments:True").rows["fits"].to_pylist() == [None, None]
    assert row["exact"] and row["peak_reserved_bytes"] == peaks["peak_reserved_bytes"]


@given(st.lists(st.tuples(st.integers(1, 90 * MIB), st.integers(0, 50)), max_size=60), st.sampled_from(SETTINGS))
def test_blocks_never_overlap_and_all_memory_is_given_back(requests, text):
    model, live = new_allocator(settings.parse(text), Driver(Order.AGE), 1 << 30, usable=300 * MIB), []
    for size, choice in requests:
        live.append(model.allocate(size, choice % 2, 0))
        assert live[-1].size >= size
        if choice < len(live):
            model.free(live.pop(choice))
        spans = sorted((piece.address, piece.address + piece.size) for piece in live)
        assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))
        assert sum(piece.size for piece in live) == model.allocated <= model.reserved
    for piece in live:
        model.free(piece)
    model.empty_cache()
    assert model.allocated == model.reserved == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("expandable_segments:true", "capital"),
        ("expandable_segments", "not an allocator setting"),
        ("max_split_size_mb:10", "below 20"),
        ("max_split_size_mb:lots", "whole number"),
        ("roundup_power2_divisions:3", "powers of two"),
        ("garbage_collection_threshold:1.5", "between 0 and 1"),
        ("backend:cudaMallocAsync", "native"),
        ("expandible_segments:True", "no setting"),
    ],
)
def test_what_pytorch_would_refuse_is_refused(text, words):
    with pytest.raises(MemtraceError, match=words):
        settings.parse(text)


def test_an_advised_setting_replaces_its_recorded_value_and_keeps_the_others():
    recorded = "expandable_segments:False, roundup_power2_divisions:[256:1,>:8]"
    advised = "roundup_power2_divisions:[256:1,>:8],expandable_segments:True"
    assert settings.with_option(recorded, "expandable_segments:True") == advised


def test_settings_are_read_as_people_paste_them():
    pasted = 'export PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True, max_split_size_mb:128"'
    assert settings.parse(pasted) == settings.Settings(expandable=True, max_split=128 * MIB)


@given(st.text(":,[]>.0128 ", max_size=12))
def test_any_value_is_read_or_refused(value):
    try:
        assert len(settings.parse(f"roundup_power2_divisions:{value}").divisions) == 16
    except MemtraceError as error:
        assert "roundup" in str(error)
