"""What the service refuses. Every file, server and address here is the test's own."""

import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from formats import files
from support.command import memtrace
from web import serving

ENDLESS = "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n FROM up) SELECT count(*) FROM up"
MAX_UPLOADED = 100_000


@pytest.fixture(scope="module")
def strict(tmp_path_factory, needles):
    limits = ["--max-upload", MAX_UPLOADED, "--sql-timeout", 1]
    with serving.serve(tmp_path_factory.mktemp("strict"), needles[0], *limits) as running:
        yield running


@pytest.fixture(scope="module")
def run(strict):
    return strict.run("needles.py")


def refusal(response, status=400):
    assert response.status_code == status, response.text
    return response.json()["error"]


def test_the_service_listens_on_loopback_only_and_has_a_token_of_its_own(strict, service):
    sockets = psutil.Process(strict.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
    assert len(strict.token) >= 32 and strict.token != service.token


@pytest.mark.parametrize("offer", [{}, {"Authorization": "Bearer wrong"}])
def test_nothing_is_served_without_the_token(strict, run, offer):
    with strict.client(**offer) as client:
        for route in ("/", "/?token=", f"/runs/{run}", "/api/v1/schema", "/api/v1/runs", "/api/v1/openapi.json", "/x"):
            assert "token" in refusal(client.get(route), 401)
        refusal(client.post(f"/api/v1/runs/{run}/sql", json={"sql": "SELECT 1"}), 401)
        refusal(client.post("/api/v1/runs", content=b"x"), 401)


def test_the_token_in_the_url_becomes_a_cookie_that_scripts_cannot_read(strict):
    with strict.client() as client:
        assert "HttpOnly; SameSite=Strict" in client.get("/runs", params={"token": strict.token}).headers["set-cookie"]
        assert client.get("/api/v1/runs").status_code == 200


def test_a_wrong_host_or_origin_is_refused_despite_the_token_but_a_tunnel_is_not(strict):
    for host in ("other.example", "127.0.0.1.other.example:80", "localhost@other.example"):
        assert "Host" in refusal(strict.api.get("/runs", headers={"Host": host}), 403)
    assert "other web pages" in refusal(strict.api.get("/runs", headers={"Origin": "http://127.0.0.1:1"}), 403)
    assert strict.api.get("/runs", headers={"Host": "localhost:9000"}).status_code == 200


@pytest.mark.parametrize("source", ["read_text('{}')", "read_blob('{}')", "read_csv('{}')", "'{}'", "glob('{}')"])
def test_sql_cannot_read_a_file(strict, run, tmp_path, source):
    (tmp_path / "private.csv").write_text("word\nswordfish\n")
    answer = strict.sql(run, f"SELECT * FROM {source.format(tmp_path / 'private.csv')}")
    assert refusal(answer) and "swordfish" not in answer.text


@pytest.mark.parametrize(
    "statement",
    ["COPY peaks TO '{}'", "SELECT 1; COPY peaks TO '{}'", "ATTACH '{}'", "EXPORT DATABASE '{}'", "DROP VIEW peaks"],
)
def test_sql_cannot_write_or_change_anything(strict, run, tmp_path, statement):
    assert "one SELECT" in refusal(strict.sql(run, statement.format(tmp_path / "written")))
    assert list(tmp_path.iterdir()) == []
    assert len(strict.sql(run, "SELECT * FROM peaks").json()["rows"]) == 2


def test_an_endless_query_is_stopped(strict, run):
    assert "stopped after 1 s" in refusal(strict.sql(run, ENDLESS))


def test_sql_is_limited_in_rows_and_memory(service):
    run = service.run("needles.py")
    many = service.sql(run, "SELECT * FROM range(1000000000000)").json()
    assert len(many["rows"]) == 10_000 and "Only the first 10,000 rows are shown." in many["notes"]
    assert "memory" in refusal(service.sql(run, "SELECT len(list(range)) FROM range(1000000000)"))
    assert "16 MiB" in refusal(service.sql(run, "SELECT repeat('x', 5000) FROM range(5000)"))


def test_an_oversized_request_is_refused_whether_or_not_it_says_its_length(strict, run):
    content = bytes(MAX_UPLOADED + 1)
    assert "--max-upload" in refusal(strict.upload(content), 413)
    assert "--max-upload" in refusal(strict.upload(iter([content[:60_000], content[60_000:]])), 413)
    assert "1 MiB" in refusal(strict.sql(run, "SELECT 1" + " " * (1 << 20)), 413)
    assert strict.uploaded_files() == []


def test_a_corrupt_upload_is_refused_by_its_own_name_and_leaves_nothing(strict, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    snapshot = files.write_snapshot(tmp_path / "whole", [files.segment(512)], []).read_bytes()
    corrupt = {
        "empty": b"",
        "noise.bin": bytes(range(256)) * 8,
        "cut.zip": b"PK\x03\x04" + bytes(100),
        "cut.pickle": snapshot[:-20],
        "code.pickle": pickle.dumps({"segments": Touch()}),
    }
    for name, content in corrupt.items():
        message = refusal(strict.upload(content, name))
        assert name in message and str(strict.scratch) not in message
    assert not (tmp_path / "ran").exists()
    assert list(strict.scratch.glob("memtrace-uploads-*/*")) == []


def test_a_slow_query_holds_up_neither_other_users_nor_ctrl_c(needles, tmp_path):
    with ThreadPoolExecutor(2) as clients, serving.serve(tmp_path, needles[0], "--sql-timeout", 600) as service:
        run = service.run("needles.py")
        slow = [clients.submit(service.sql, run, ENDLESS) for _ in range(2)]
        snapshot = files.write_snapshot(tmp_path / "snapshot", [files.segment(512)], [])
        assert service.upload(snapshot.read_bytes()).status_code == 201
        assert service.get(f"/runs/{run}/holders", place="gpu-0")["bytes"] == needles[1]
        assert service.sql(run, "SELECT count(*) AS n FROM peaks").json()["rows"] == [{"n": 2}]
        assert not any(query.done() for query in slow)

        service.process.send_signal(signal.SIGINT)
        assert service.process.wait(60) == 0
        assert [query.result().status_code for query in slow] == [503, 503]
        assert list(service.scratch.iterdir()) == []


def test_a_port_in_use_and_a_missing_trace_are_explained(strict, needles, tmp_path):
    taken = memtrace("serve", needles[0], "--port", strict.base.rpartition(":")[2])
    assert taken.returncode == 2 and "--port 0" in taken.stderr
    missing = memtrace("serve", tmp_path / "nowhere", "--port", 0)
    assert (missing.returncode, missing.stdout) == (2, "") and "does not exist" in missing.stderr


def test_of_files_sent_together_an_oversized_one_is_refused_by_name_and_a_short_body_adds_none(strict, tmp_path):
    snapshot = files.write_snapshot(tmp_path / "snapshot", [files.segment(512)], []).read_bytes()
    manifest = {"name": ["large.bin", "small.pickle"], "size": [MAX_UPLOADED + 1, len(snapshot)]}
    body = bytes(MAX_UPLOADED + 1) + snapshot
    assert "incomplete" in refusal(strict.api.post("/uploads", params=manifest, content=body[:-1]))
    assert "too large" in refusal(strict.api.post("/uploads", params={"name": "a", "size": 33 * MAX_UPLOADED}), 413)
    assert strict.uploaded_files() == []
    answer = strict.api.post("/uploads", params=manifest, content=body).json()
    (added,), (problem,) = answer["runs"], answer["problems"]
    strict.api.delete(f"/runs/{added['id']}")
    assert added["path"] == "small.pickle" and "large.bin" in problem and "--max-upload" in problem
