"""Each prediction, against really running the changed job. benchmarks/whatif.py tries many more."""

import json

import pytest

import memtrace_analysis
from memtrace_analysis import questions
from memtrace_analysis.whatif import advice
from memtrace_analysis.whatif.predictor import Predictor, devices_of
from support import jobs
from support.command import memtrace
from support.synthetic import Run

SCRIPT = jobs.JOBS / "whatif" / "training.py"
MACHINE = {"gpus": 4, "simulator": ["--memory-gib", 8], "env": {"TORCH_MEMTRACE": None}}
JOBS = {
    "decoder": {"model": "decoder", "precision": "autocast", "accumulation": 2},
    "short": {"model": "decoder", "batch_size": 1},  # its peak is in the optimizer's step
    "encoder": {"model": "encoder", "precision": "bfloat16", "batch_size": 12},
    "convolutional": {"model": "convolutional"},
    "attention": {"model": "attention", "batch_size": 6, "loader": False},
    "too_large": {"model": "decoder", "batch_size": 64, "survives": False},
}
# The job, the change, and the errors that it may have in the peaks allocated and reserved.
CASES = [
    ("decoder", {"batch_size": 13}, 0.02, 0.05),
    ("encoder", {"allocator": "expandable_segments:True"}, 0.01, 0.01),
    ("short", {"optimizer": "fused"}, 0.02, 0.1),
    ("decoder", {"optimizer": "8bit"}, 0.02, 0.1),
    ("decoder", {"shard": 4}, 0.1, 0.15),
    ("encoder", {"batch_size": 6}, 0.02, 0.05),
    ("encoder", {"checkpoint": "bert.encoder.layer.*"}, 0.05, 0.1),
    ("attention", {"batch_size": 40}, 0.02, 0.05),
    ("convolutional", {"batch_size": 20, "optimizer": "sgd", "checkpoint": "Residual"}, 0.05, 0.1),
]


@pytest.fixture(scope="module")
def job(record):
    runs = [options | {"record": name} for name, options in JOBS.items()]
    runs += [JOBS[name] | change for name, change, *_ in CASES]
    return record(SCRIPT, *map(json.dumps, runs), **MACHINE)


def really(job, name, change=None):
    index = len(JOBS) + [case[:2] for case in CASES].index((name, change)) if change else list(JOBS).index(name)
    return job.truth[index]


def predicted(job, name, **change):
    change |= {} if JOBS[name].get("loader", True) else {"recorded_batch_size": JOBS[name]["batch_size"]}
    with memtrace_analysis.open(job.directory / name) as trace:
        return trace.whatif(**change)


@pytest.mark.parametrize(("name", "change", "allocated", "reserved"), CASES)
def test_a_prediction_is_within_its_error(job, name, change, allocated, reserved):
    recorded, *_, changed = predicted(job, name, **change).rows.to_pylist()
    before, after = really(job, name), really(job, name, change)
    assert (recorded["peak_allocated_bytes"], recorded["peak_reserved_bytes"]) == (
        before["allocated"],
        before["reserved"],
    )
    assert (recorded["change"], recorded["exact"], recorded["fits"]) == ("recorded", True, True)
    assert changed["peak_allocated_bytes"] == pytest.approx(after["allocated"], rel=allocated)
    assert changed["peak_reserved_bytes"] == pytest.approx(after["reserved"], rel=reserved)
    assert abs(after["allocated"] - before["allocated"]) + abs(after["reserved"] - before["reserved"]) > 20 << 20


def test_the_largest_batch_fits_and_a_tenth_more_does_not(job, record):
    with memtrace_analysis.open(job.directory / "convolutional") as trace:
        size = trace.query("what's the largest batch size that would fit").rows["batch_size"][-1].as_py()
    tries = (json.dumps(JOBS["convolutional"] | {"batch_size": each}) for each in (size, size * 11 // 10))
    assert [truth["fits"] for truth in record(SCRIPT, *tries, **MACHINE).truth] == [True, False]


@pytest.mark.parametrize(
    ("name", "words", "change"),
    [
        ("short", "fused=True", {"optimizer": "fused"}),
        ("decoder", "8-bit", {"optimizer": "8bit"}),
        ("decoder", "over 4 GPUs", {"shard": 4}),
        ("encoder", "from 12 to 6", {"batch_size": 6}),
        ("encoder", "checkpointing on bert.encoder.layer.*", {"checkpoint": "bert.encoder.layer.*"}),
    ],
)
def test_advice_saves_what_it_promises(job, name, words, change):
    with memtrace_analysis.open(job.directory / name) as trace:
        offered = list(advice.ways_to_shrink(Predictor(trace._database, devices_of(trace._database)[0])))
    (promise,) = [each.saves for each in offered if words in each.text]
    assert promise == pytest.approx(really(job, name)["allocated"] - really(job, name, change)["allocated"], rel=0.1)


def test_a_trace_that_ends_at_an_oom_gives_only_bounds(job):
    assert not really(job, "too_large")["fits"]
    answer = predicted(job, "too_large", batch_size=2)
    assert answer.rows.select(["fits", "at_least"]).to_pylist() == [
        {"fits": False, "at_least": True},
        {"fits": None, "at_least": True},
    ]
    assert "record one step at a smaller batch" in " ".join(answer.notes)


def test_another_gpu_must_also_hold_the_context(job):
    reserved = really(job, "convolutional")["allocated"]
    fits = [
        predicted(job, "convolutional", gpu_memory=reserved + spare).rows["fits"][-1].as_py() for spare in (0, 1 << 30)
    ]
    assert fits == [False, True]


def test_without_a_loader_the_batch_size_is_asked_for_and_a_wrong_one_gives_no_answer(job):
    asked = memtrace("whatif", job.directory / "attention", "--batch-size", 12)
    assert asked.returncode == 2 and "--recorded-batch-size" in asked.stderr and "memtrace dry-run" in asked.stderr
    with memtrace_analysis.open(job.directory / "attention") as trace:
        row = trace.whatif(batch_size=12, recorded_batch_size=5).rows.to_pylist()[-1]
        per_sample = trace.query("top_allocations", per="sample", recorded_batch_size=6)
    assert (row["peak_allocated_bytes"], row["fits"]) == (None, None)
    assert "each of the batch's 6 samples" in str(per_sample.sections)


@pytest.mark.parametrize(
    ("name", "flags", "status"),
    [
        ("encoder", ["--batch-size", 6], 0),
        ("encoder", ["--batch-size", 600], 1),
        ("encoder", ["--batch-size", 6, "--allocator", "expandable_segments:True,expandable_segments_reserve:40G"], 0),
        ("encoder", ["--allocator", "expandable_segments:True,expandable_segments_reserve:0.01"], 3),
        ("encoder", ["--gpu", "Tesla T4"], 3),  # which has other kernels for attention
        ("convolutional", ["--gpu", "Tesla T4"], 0),
        ("convolutional", ["--sequence-length", 8], 3),
        ("too_large", ["--batch-size", 2], 3),
    ],
)
def test_check_exits_with_whether_the_change_fits(job, name, flags, status):
    done = memtrace("whatif", job.directory / name, "--check", *flags)
    assert done.returncode == status
    assert ("memtrace dry-run --gpu" in " ".join((done.stdout + done.stderr).split())) == (status == 3)


def test_a_size_in_gb_is_a_cards_label(job):
    sizes = [{"gpu_memory": "80GB"}, {"gpu": "A100 80GB"}, {"gpu_memory": "80GiB"}, {"gpu_memory": "79.5GB"}]
    capacities = [predicted(job, "encoder", **each).rows["capacity_bytes"][-1].as_py() for each in sizes]
    assert capacities == [81_079 << 20, 81_038 << 20, 80 << 30, 79_500_000_000]


def test_a_job_that_fits_only_some_cards_of_a_size_is_unknown(job):
    with memtrace_analysis.open(job.directory / "encoder") as trace:
        size = trace.whatif(largest_batch=True, gpu="rtx-3090").rows["batch_size"][-1].as_py()
        cards = [{"gpu": "rtx-3090"}, {"gpu_memory": "24GB"}]
        assert [trace.whatif(batch_size=size, **card).rows["fits"][-1].as_py() for card in cards] == [True, None]


def test_the_command_shows_each_change_alone_and_all_together(job):
    done = memtrace("whatif", job.directory / "encoder", "--batch-factor", 2, "--checkpoint", "auto")
    changes = [line.split("  ")[0] for line in done.stdout.splitlines() if line.rstrip().endswith("yes")]
    assert changes == ["recorded", "batch size 24", "checkpoint bert.encoder.layer.*", "all of these"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--batch-size", "0"], "at least 1"),
        (["--batch-size", "8", "--largest-batch"], "only one of"),
        (["--gpu-memory", "40"], "Give a unit"),
        (["--checkpoint", "decoder.*"], "Its repeated modules are blocks.*"),
        (["--optimizer", "lion"], "sgd, fused, 8bit"),
        (["--allocator", "expandable_segments:yes"], "True or False"),
        (["--shard", "-2"], "at least 1"),
        (["--device", "cpu"], "only the GPU's allocator"),
        (["--gpu", "a100"], "a100-40gb or a100-80gb"),
        (["--allocator", "expandable_segments_reserve:lots"], "between 0 and 1"),
    ],
)
def test_a_bad_flag_gets_its_cause_and_remedy(job, flags, words):
    done = memtrace("whatif", job.directory / "convolutional", *flags)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr


def test_a_long_run_replays_few_steps_and_keeps_its_peak(tmp_path):
    run = Run(tmp_path / "run")
    process = run.process(rank=0)
    base, site = process.segment(1 << 30)["address"], process.site(phase="forward")
    for step in range(3000):
        for size in [700 << 20 if step == 1777 else 2 << 20] + [2 << 20] * 9:
            process.free(process.alloc(size, site, address=base))
        process.step()
    with memtrace_analysis.open(run.write()) as trace:
        (row,) = trace.whatif().rows.to_pylist()
        replayed = Predictor(trace._database, devices_of(trace._database)[0]).history.blocks
    assert row["peak_allocated_bytes"] == 700 << 20 and len(replayed) < 15_000


@pytest.mark.parametrize(
    "question",
    [
        "what if I use 48 layers with batch 2",
        "would batch 8 fit without checkpointing",
        "would it fit on an A100",
        "could this run on a 24 GB card with int8 weights",
    ],
)
def test_a_change_that_cannot_be_replayed_is_refused_and_not_left_out(question):
    with pytest.raises(questions.NotUnderstood):
        questions.parse(question)


@pytest.mark.parametrize(
    ("question", "name"),
    [
        ("can I see tensors larger than 1 GB", "top_allocations"),
        ("could the leak be more than 1 GB", "leaks"),
        ("a 2 GB tensor doesn't fit", "failure"),
        ("can I see the peak in batch 3", "peak"),
    ],
)
def test_a_size_or_a_batch_in_a_question_about_the_recorded_job_is_no_change(question, name):
    assert questions.parse(question).name == name
