"""/api/v1, against what the jobs said of themselves."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from formats import files
from support import jobs
from support.command import memtrace

SCRIPT = jobs.JOBS / "questions_training.py"


@pytest.fixture(scope="module")
def run(service):
    return service.run(SCRIPT.name)


def totals(timeline):
    """The bytes in tensors at each point."""
    outside = ("cache", "context", "libraries", "stray")
    series = [each["bytes"] for each in timeline["series"] if each["part"] not in outside]
    return [sum(point) for point in zip(*series, strict=True)]


def test_the_manual_lists_exactly_the_routes_of_the_openapi_description(service):
    paths = service.get("/openapi.json")["paths"]
    described = {(method.upper(), path.removeprefix("/api/v1")) for path in paths for method in paths[path]}
    manual = (jobs.ROOT / "docs" / "report-and-service.md").read_text()
    assert set(re.findall(r"\| `(GET|POST|DELETE) ([^`?]+)", manual)) == described | {("GET", "/openapi.json")}


def test_whatif_gives_the_commands_rows_and_refuses_what_it_cannot_replay(service, run):
    answer = service.api.post(f"/runs/{run}/whatif", json={"gpu_memory": "1GiB", "ranks": [1]}).json()
    (path,) = [each["path"] for each in service.get("/runs")["runs"] if each["id"] == run]
    printed = json.loads(memtrace("whatif", path, "--gpu-memory", "1GiB", "--rank", 1, "--format", "json").stdout)
    assert answer["rows"] == printed["rows"] and answer["rows"][-1]["capacity_bytes"] == 1 << 30
    refused = service.api.post(f"/runs/{run}/whatif", json={"optimizer": "lion"})
    assert refused.status_code == 400 and "sgd, fused, 8bit" in refused.json()["error"]


def test_answers_have_the_keys_that_the_description_promises(service, run):
    schemas = service.get("/openapi.json")["components"]["schemas"]
    answers = {
        "Run": service.get("/runs")["runs"][0],
        "Place": service.get(f"/runs/{run}/places")["places"][0],
        "Findings": service.get(f"/runs/{run}/findings"),
        "Answer": service.api.post(f"/runs/{run}/query", json={"question": "peak"}).json(),
        "Table": service.get("/schema"),
        "Timeline": service.get(f"/runs/{run}/timeline", place="host-0"),
        "Holders": service.get(f"/runs/{run}/holders", place="host-0"),
        "Difference": service.get("/diff", a=run, b=run),
    }
    assert {name: set(answer) for name, answer in answers.items()} == {
        name: set(schemas[name]["properties"]) for name in answers
    }


def test_a_question_gets_the_answer_that_the_command_prints(service, run, training):
    asked = service.api.post(f"/runs/{run}/query", json={"question": "top allocations", "filters": {"ranks": [1]}})
    printed = memtrace("query", "top allocations on rank 1", training.trace, "--format", "json")
    assert asked.json()["rows"] == json.loads(printed.stdout)["rows"]
    assert asked.json()["rows"][0]["line"] == jobs.line_of(SCRIPT, "# the spike")


def test_holders_are_those_of_the_peak_or_of_any_instant(service, run, truth):
    at_peak = service.get(f"/runs/{run}/holders", place="gpu-1", limit=1)
    assert at_peak["bytes"] == max(truth[1]["step_peaks"])
    assert [frame["function"] for frame in at_peak["rows"][0]["stack"]] == ["main", "<module>"]

    line = jobs.line_of(SCRIPT, "scores = ")
    found = service.sql(run, "SELECT allocated_ns FROM allocations WHERE rank = 1 AND line = $line", line=line)
    then = service.get(f"/runs/{run}/holders", place="gpu-1", ts_ns=found.json()["rows"][0]["allocated_ns"])
    assert then["bytes"] == sum(row["bytes"] for row in then["rows"]) == truth[1]["eval_peak"]
    assert then["rows"][0]["line"] == line


@pytest.mark.parametrize("points", [10, 37, 2000])
def test_thinning_never_hides_a_peak_nor_adds_peaks_of_different_instants(service, needles, points):
    timeline = service.get(f"/runs/{service.run('needles.py')}/timeline", place="gpu-0", points=points)
    assert len(timeline["ts_ns"]) <= points + 1
    assert max(totals(timeline)) == needles[1]


def test_twenty_clients_at_once_get_right_answers(service, run, truth, needles):
    other, peak = service.run("needles.py"), max(truth[1]["step_peaks"])

    def ask(number):
        with service.client(service.api.base_url, **service.api.headers) as api:
            match number % 4:
                case 0:
                    sql = "SELECT peak_allocated_bytes + $n AS sum FROM peaks WHERE rank = 1 AND device = 'cuda:1'"
                    rows = api.post(f"/runs/{run}/sql", json={"sql": sql, "parameters": {"n": number}}).json()["rows"]
                    return rows[0]["sum"], peak + number
                case 1:
                    answer = api.post(f"/runs/{run}/query", json={"question": f"top {number // 4 + 1} on cuda:1"})
                    rows = [row for row in answer.json()["rows"] if not row["is_rest"]]
                    return [len(rows), rows[0]["bytes"]], [number // 4 + 1, 300 << 20]
                case 2:
                    timeline = api.get(f"/runs/{other}/timeline", params={"place": "gpu-0", "points": 10 + number})
                    return max(totals(timeline.json())), needles[1]
            return api.get(f"/runs/{run}/holders", params={"place": "gpu-1"}).json()["bytes"], peak

    with ThreadPoolExecutor(20) as clients:
        got, expected = zip(*clients.map(ask, range(20)), strict=True)
    assert got == expected


def test_an_uploaded_bundle_can_be_asked_and_removed_but_a_recorded_run_cannot(service, run, needles, tmp_path):
    before = service.uploaded_files()
    added = service.upload(files.bundle(needles[0], tmp_path / "b.zip").read_bytes(), "../../b.zip")
    assert (added.status_code, added.json()["path"]) == (201, "b.zip")
    route = f"/runs/{added.json()['id']}"
    assert service.get(f"{route}/holders", place="gpu-0")["bytes"] == needles[1]
    assert service.api.delete(route).status_code == 204
    assert service.api.get(f"{route}/places").status_code == 404
    assert service.uploaded_files() == before
    assert service.api.delete(f"/runs/{run}").status_code == 403


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("/runs/000000000000/findings", None, 404, "no such run"),
        ("/runs/{run}-7/findings", None, 400, "no attempt 7"),
        ("/runs/{run}/timeline?place=gpu-9", None, 400, "It has: gpu-0, gpu-1"),
        ("/runs/{run}/timeline?place=gpu-0&points=1", None, 400, "points"),
        ("/runs/{run}/timeline?place=gpu-0&start_ns=5&end_ns=4", None, 400, "must come before"),
        ("/runs/{run}/query", {"question": "what is for lunch"}, 400, "top allocations"),
        ("/runs/{run}/query", {"question": "peak", "filters": {"colour": 1}}, 400, "colour"),
        ("/runs/{run}/sql", {"sql": "SELECT * FROM peeks"}, 400, "Did you mean peaks"),
        ("/runs/{run}/sql", {"sql": "SELECT $missing"}, 400, "missing"),
        ("/runs/{run}/sql", {"query": "SELECT 1"}, 400, "body.sql"),
    ],
)
def test_a_mistaken_request_is_told_why(service, run, route, body, status, words):
    answer = service.api.request("POST" if body else "GET", route.format(run=run), json=body)
    assert answer.status_code == status and words in answer.text


def test_an_upload_that_was_asked_leaves_no_temporary_files_once_it_is_removed(service, tmp_path):
    """Nothing closes an open trace but the loss of its last reference, so no route may keep one."""
    before = set(service.scratch.iterdir())
    snapshot = files.write_snapshot(tmp_path / "snapshot", [files.segment(512)], [])
    route = f"/runs/{service.upload(snapshot.read_bytes()).json()['id']}"
    assert service.get(f"{route}/places")["places"] and service.get(f"{route}/findings")["checks"]
    assert service.api.post(f"{route}/query?format=html", json={"question": "peak"}).is_success
    assert service.api.get(f"{service.base}{route}").is_success
    assert set(service.scratch.iterdir()) - before
    service.api.delete(route)
    assert set(service.scratch.iterdir()) - before == set()
