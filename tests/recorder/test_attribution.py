"""Ops, lines, modules, phases, steps and threads."""

from collections import Counter

import pytest

from support import jobs
from support.traces import rows, values

SCRIPT = jobs.JOBS / "recorder" / "attribution.py"


@pytest.fixture(params=["cpu", "cuda"])
def training(record, request):
    job = record(SCRIPT, request.param, gpus=int(request.param == "cuda"))
    return job, "cuda:0" if request.param == "cuda" else "cpu"


@pytest.fixture
def job(record):
    return record(SCRIPT, "cpu", gpus=0)


@pytest.mark.core
@pytest.mark.parametrize("step", [1, 2], ids=["alone", "beside the profiler"])
def test_ops_agree_with_the_profilers_outermost(training, step):
    job, device = training
    found = values(
        job, "SELECT op, bytes FROM allocations WHERE step = $step AND device = $device", step=step, device=device
    )
    expected = Counter(map(tuple, job.truth[0]["profiler"]))
    assert sum(expected.values()) > 100
    assert Counter(found) == expected


@pytest.mark.core
def test_every_allocation_of_a_step_has_a_line_in_the_users_file(training):
    job, device = training
    query = "SELECT DISTINCT phase, file FROM allocations WHERE step = 1 AND device = $device"
    assert set(values(job, query, device=device)) == {
        (phase, str(SCRIPT)) for phase in ("forward", "backward", "optimizer", "other")
    }


@pytest.mark.core
def test_backward_has_the_line_and_module_of_its_forward_op(training):
    job, device = training
    query = """SELECT DISTINCT module, line, region, op FROM allocations WHERE step = 1 AND device = $device
               AND phase = 'backward' AND category = 'gradient' AND requested_bytes = 77 * 32 * 4"""
    line = jobs.line_of(SCRIPT, "# mlp")
    expected = {(f"layers.{layer}.mlp.{index}", line, "plain", "aten::mm") for layer in (0, 1) for index in (0, 2)}
    assert set(values(job, query, device=device)) == expected


@pytest.mark.core
def test_a_custom_functions_backward_has_its_forward_line(job):
    found = values(
        job, "SELECT DISTINCT line FROM sites WHERE backward_node = 'PyNode' AND op = 'aten::mul' AND NOT builds_graph"
    )
    assert jobs.line_of(SCRIPT, "# custom forward") in found


@pytest.mark.core
def test_modules_are_paths_in_the_model(job):
    found = set(values(job, "SELECT DISTINCT module FROM allocations WHERE step = 1 AND module IS NOT NULL"))
    assert "layers.1.attention.self_attn" in found
    assert found - {"Model"} <= set(job.truth[0]["modules"])


@pytest.mark.core
def test_a_step_inside_a_step_counts_once(job):
    assert values(job, "SELECT max(step) FROM allocations") == [3]


@pytest.mark.core
@pytest.mark.parametrize("size, marker", [(1001, "# deepcopy"), (1001, "# unpickles"), (1003, "# storage")])
def test_cpu_storages_made_outside_ops_are_recorded(job, size, marker):
    live = values(job, "SELECT line FROM allocations WHERE bytes = $size AND end_state = 'live'", size=size)
    assert jobs.line_of(SCRIPT, marker) in live


@pytest.mark.core
def test_fresh_code_with_any_file_name_gets_its_own_stack(job):
    found = values(
        job, "SELECT bytes, file, line FROM allocations WHERE bytes BETWEEN 2000 AND 2099 AND step = 3 ORDER BY 1"
    )
    assert found == [(size, f"généré/訓練-{size}\\udcff.py", size - 1999) for size in range(2000, 2100)]


@pytest.mark.core
def test_fx_graphs_get_their_own_stacks(job):
    query = """SELECT bytes, stack[1].line, sites.line FROM allocations JOIN sites USING (process_id, site_id)
               WHERE bytes BETWEEN 3000 AND 3019 AND step = 3 ORDER BY 1"""
    line = jobs.line_of(SCRIPT, "# fx")
    assert values(job, query) == [(told["size"], told["fx_line"], line) for told in job.truth if "fx_line" in told]


@pytest.mark.core
def test_regions_nest_and_belong_to_their_thread(job):
    found = values(job, "SELECT region, thread FROM allocations WHERE bytes IN (4001, 4002) ORDER BY bytes")
    assert found == [("outer/inner", job.truth[0]["pid"]), (None, job.truth[-1]["thread"])]


@pytest.mark.core
def test_a_free_inside_garbage_collection_is_marked(job):
    assert values(job, "SELECT freed_in FROM allocations WHERE bytes IN (4001, 4003) ORDER BY bytes") == [None, "gc"]


def test_gpt2_gets_sensible_modules_lines_and_categories(record):
    script = jobs.JOBS / "recorder" / "gpt2.py"
    job = record(script)
    (truth,) = job.truth
    live = dict(values(job, "SELECT category, sum(bytes) FROM allocations WHERE end_state = 'live' GROUP BY ALL"))
    assert live["parameter"] == live["gradient"] == truth["parameter_bytes"]
    assert live["optimizer_state"] == pytest.approx(2 * truth["parameter_bytes"], rel=0.001)
    held = rows(job, "FROM site_holders WHERE moment = 'peak' AND category = 'activation'")
    assert {"transformer.h.1.mlp.c_fc", "transformer.h.0.attn"} <= {row["module"] for row in held}
    assert {row["module"] for row in held} <= {*truth["modules"], "GPT2LMHeadModel"}
    assert {(row["file"], row["line"]) for row in held} == {(str(script), jobs.line_of(script, "# forward"))}


def test_a_module_that_is_used_in_two_places_goes_by_the_one_that_called_it(record):
    job = record(jobs.JOBS / "recorder" / "shared_module.py")
    found = values(job, "SELECT DISTINCT module, shape, dtype FROM allocations WHERE op = 'aten::gelu'")
    assert sorted(found) == [("narrow.1", "[64, 256]", "float32"), ("wide.1", "[64, 4096]", "float32")]
