"""Answers about a real two-rank job, against the figures that torch gave inside it."""

import pytest

from memtrace_analysis.errors import MemtraceError
from support.jobs import JOBS, MIB, line_of

SCRIPT = JOBS / "questions_training.py"


def rows(trace, question, **filters):
    return trace.query(question, **filters).rows.to_pylist()


def said(trace, question):
    return " ".join(trace.query(question).notes)


def test_the_live_blocks_of_a_gpu_add_up_to_its_peak_and_include_another_rank(trace, truth):
    held = rows(trace, "top 1000 allocations on cuda:0")
    assert sum(row["bytes"] for row in held) == max(truth[0]["step_peaks"]) + 40 * MIB
    assert [row["bytes"] for row in held] == sorted((row["bytes"] for row in held), reverse=True)
    assert [(row["rank"], row["bytes"], row["line"]) for row in held[:2]] == [
        (0, 300 * MIB, line_of(SCRIPT, "the spike")),
        (1, 40 * MIB, line_of(SCRIPT, "misplaced")),
    ]
    assert {"host", "gpu_uuid", "device", "blocks", "op", "module", "file", "ts_ns"} <= set(held[0])


def test_a_limit_counts_the_folded_rows_of_a_whole_gpu(trace, truth):
    held = trace.query("top 2 allocations on cuda:0", group_by="pattern").rows.to_pylist()
    assert [(row["rank"], row["bytes"]) for row in held if not row["is_rest"]] == [(0, 300 * MIB), (1, 40 * MIB)]
    assert sum(row["bytes"] for row in held) == max(truth[0]["step_peaks"]) + 40 * MIB


def test_the_answer_states_the_memory_outside_tensors(trace, training):
    assert "2 contexts" in said(trace, "top allocations on cuda:0")
    assert "1 context " in said(trace, "top allocations on cuda:1")


def test_with_no_device_each_gpu_gets_its_own_rows(trace):
    listed = [row for row in rows(trace, "top 2 allocations") if not row["is_rest"]]
    assert sorted(row["device"] for row in listed) == ["cuda:0"] * 2 + ["cuda:1"] * 2


def test_a_rank_and_a_device_can_differ(trace):
    assert [(row["rank"], row["bytes"]) for row in rows(trace, "what did rank 1 put on gpu 0")] == [(1, 40 * MIB)]


def test_a_negated_device_is_left_out(trace):
    assert {row["device"] for row in rows(trace, "biggest tensors that are not on the first card")} == {"cuda:1"}


@pytest.mark.parametrize(
    "grouping", ["pattern", "site", "block", "op", "module", "category", "phase", "line", "file", "rank"]
)
def test_every_grouping_adds_up_to_the_same_peak(trace, truth, grouping):
    held = rows(trace, "top_allocations", devices="cuda:1", group_by=grouping, limit=1000)
    assert sum(row["bytes"] for row in held) == max(truth[1]["step_peaks"])


def test_categories_and_modules_select_the_model(trace, truth):
    weights = rows(trace, "how big are the weights on gpu 1")
    assert sum(row["bytes"] for row in weights) == truth[1]["parameter_bytes"]
    decoder = rows(trace, "parameters in the decoder on gpu 1")
    assert [(row["module"], row["bytes"]) for row in decoder] == [("decoder", (2048 + 1) * 512 * 4)]


def test_a_selection_that_is_gone_by_the_peak_is_shown_at_its_own(trace, truth):
    answer = trace.query("how much do gradients take on rank 0")
    assert sum(answer.rows["bytes"].to_pylist()) == truth[0]["parameter_bytes"]
    assert "Nothing that was selected is live at the peak" in " ".join(answer.notes)


@pytest.mark.parametrize(
    ("key", "value"), [("op", "aten::empty"), ("module", "encoder"), ("phase", "other"), ("category", "parameter")]
)
def test_a_filter_and_its_exclusion_divide_the_live_blocks_between_them(trace, key, value):
    def blocks(**filters):
        answer = trace.query("top_allocations", devices="cuda:1", at="end", group_by="block", limit=10**6, **filters)
        return set(answer.rows["allocation_id"].to_pylist())

    inside, outside = blocks(**{key: value}), blocks(**{f"exclude_{key}": value})
    assert inside and outside and inside == blocks() - outside


def test_a_line_includes_what_it_calls(trace):
    line = line_of(SCRIPT, "block(24, device)")
    (row,) = rows(trace, f"what does questions_training.py:{line} allocate on rank 0")
    assert (row["bytes"], row["line"]) == (24 * MIB, line_of(SCRIPT, "mebibytes * MIB"))


def test_a_bare_word_is_looked_up_in_the_trace(trace):
    answer = trace.query("top allocations during export on gpu 1 at the end")
    assert answer.question.filters["region"] == "export"
    assert answer.rows["bytes"].to_pylist() == [24 * MIB]
    with pytest.raises(MemtraceError, match="'tuesday' is neither"):
        trace.query("top allocations on tuesday")


def test_size_limits_bound_the_rows(trace):
    assert [row["bytes"] for row in rows(trace, "allocations between 90 and 110 MiB")] == [100 * MIB]


def test_a_filter_that_matches_nothing_gives_no_rows_and_a_note(trace):
    answer = trace.query("allocations over 5 TB")
    assert len(answer.rows) == 0
    assert "The largest single block at any time was 300 MiB" in " ".join(answer.notes)
    assert "no step 99" in said(trace, "top allocations at step 99")


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("top allocations on cuda:5", "no cuda:5. Its devices are cuda:0, cuda:1 and cpu"),
        ("peak on rank 7", "no rank 7. Its ranks are 0-1"),
        ("rank 0 vs rank 2", "no rank 2"),
        ("peak on node 3", "no node 3"),
        ("epoch 2 vs epoch 1", "Epochs were not recorded"),
    ],
)
def test_what_the_trace_lacks_is_an_error_that_says_what_is_there(trace, question, message):
    with pytest.raises(MemtraceError, match=message):
        trace.query(question)


def test_a_range_that_is_partly_there_is_applied_and_noted(trace):
    answer = trace.query("peak on ranks 1-3")
    assert set(answer.rows["rank"].to_pylist()) == {1}
    assert "no rank 2-3" in " ".join(answer.notes)


def test_the_peak_of_each_step_is_the_one_that_torch_counted(trace, truth):
    peaks = rows(trace, "peak per step on gpu 1 up to step 5")
    assert [row["peak_allocated_bytes"] for row in peaks] == truth[1]["step_peaks"]
    held = rows(trace, "top 1000 allocations on gpu 1 in the last step")
    assert sum(row["bytes"] for row in held) == truth[1]["step_peaks"][-1]


def test_a_threshold_on_peaks_selects_ranks(trace, truth):
    between = (max(truth[0]["step_peaks"]) + max(truth[1]["step_peaks"])) // 2
    assert [row["rank"] for row in rows(trace, f"which ranks went above {between} bytes")] == [1]


def test_validation_is_found_without_being_marked(trace, truth):
    (row,) = rows(trace, "peak during validation on gpu 1")
    assert row["peak_allocated_bytes"] == truth[1]["eval_peak"]
    first = rows(trace, "validation vs training by line on rank 0")[0]
    assert (first["a"], first["difference_bytes"], first["line"]) == ("eval", 200 * MIB, line_of(SCRIPT, "scores ="))


def test_what_is_left_at_the_end_is_what_torch_counted(trace, truth):
    left = rows(trace, "top 1000 allocations still alive at the end on gpu 1")
    assert sum(row["bytes"] for row in left) == truth[1]["at_end"]
    early = rows(trace, "top 1000 allocations still alive from the first step on gpu 1")
    assert sum(row["bytes"] for row in early) == truth[1]["at_end"] - 24 * MIB


@pytest.mark.parametrize("when", ["during", "after"])
def test_in_a_phase_all_the_processes_on_a_gpu_are_taken_at_one_time(trace, when):
    held = rows(trace, "top_allocations", devices="cuda:0", **{when: "backward"})
    assert len({row["ts_ns"] for row in held}) == 1
    assert [row["bytes"] for row in held if row["rank"] == 1] == [40 * MIB]


def test_a_comparison_is_signed_in_the_order_asked(trace):
    first = rows(trace, "rank 1 vs rank 0 by site")[0]
    assert (first["difference_bytes"], first["line"]) == (100 * MIB, line_of(SCRIPT, "only on this rank"))
    assert sum(row["difference_bytes"] for row in rows(trace, "gpu 0 vs gpu 1")) == -60 * MIB
    assert rows(trace, "why does rank 1 use 3gb more")[0]["b"] == "rank 0"


def test_a_spike_is_explained_against_the_step_before(trace):
    first = rows(trace, "what spiked at step 3")[0]
    assert (first["b"], first["difference_bytes"], first["line"]) == ("step 2", 300 * MIB, line_of(SCRIPT, "the spike"))


def test_the_breakdown_adds_up_to_a_sample_and_lists_both_processes(trace):
    parts = rows(trace, "what is eating gpu 0")
    sample = "SELECT used_bytes FROM gpu_samples WHERE gpu_id = $gpu_id AND ts_ns = $ts_ns"
    assert trace.sql(sample, **parts[0]).rows["used_bytes"].to_pylist() == [sum(row["bytes"] for row in parts)]
    assert {row["rank"] for row in parts if row["part"] == "context"} == {0, 1}


def test_contexts_name_the_one_on_the_wrong_gpu_and_its_line(trace):
    contexts = rows(trace, "why are there 2 processes on gpu 0")
    assert [(row["rank"], row["stray"]) for row in contexts] == [(0, False), (1, True)]
    assert contexts[1]["line"] == line_of(SCRIPT, "misplaced")


def test_collectives_count_what_the_job_issued(trace, truth):
    calls = rows(trace, "all-reduces on local rank 1")
    assert sum(row["total_bytes"] for row in calls) == 6 * truth[1]["parameter_bytes"]
    assert [(row["bytes"], row["calls"]) for row in rows(trace, "allreduces over 5M on rank 0")] == [(8 * MIB, 6)]


def test_the_last_collectives_are_the_last_that_the_job_issued(trace):
    calls = rows(trace, "last 3 collectives on rank 0")
    assert [(row["op"], row["bytes"]) for row in calls] == [
        ("all_reduce", 2048 * 512 * 4),
        ("all_reduce", 512 * 4),
        ("barrier", 0),
    ]


def test_the_timeline_keeps_the_peak_and_draws_it(trace, truth):
    answer = trace.query("plot gpu 1")
    assert max(answer.rows["allocated_bytes"].to_pylist()) == max(truth[1]["step_peaks"])
    chart = answer.sections[0].chart
    assert max(map(len, chart)) <= 80
    assert "█" in chart[1]


def test_host_memory_has_a_row_for_each_rank(trace):
    samples = rows(trace, "cpu ram per rank")
    assert [row["rank"] for row in samples] == [0, 1]
    assert all(100 * MIB < row["pss_bytes"] <= row["rss_bytes"] for row in samples)


@pytest.mark.parametrize(
    "question", ["top allocations on rank 1 in decoder", "peak", "breakdown", "timeline", "collectives"]
)
def test_the_sql_of_an_answer_gives_its_rows(trace, question):
    answer = trace.query(question)
    assert len(answer.rows)
    assert trace.sql(answer.sql).rows.to_pylist() == answer.rows.to_pylist()


@pytest.mark.parametrize("name", ["op", "module", "file", "call", "region"])
def test_text_in_a_filter_is_never_sql(trace, name):
    assert rows(trace, "top_allocations", **{name: "x' OR true); DROP VIEW peaks; --(*"}) == []
    assert rows(trace, "peak")
