"""Run `memtrace serve` on loopback, as its user would."""

import contextlib
import subprocess
import sys
from pathlib import Path

import httpx

from support import jobs


class Service:
    def __init__(self, process, url, scratch):
        self.process, self.url, self.scratch = process, url, scratch
        self.base, _, self.token = url.partition("/?token=")
        self.api = self.client(f"{self.base}/api/v1", Authorization=f"Bearer {self.token}")

    def client(self, base=None, **headers):
        return httpx.Client(base_url=base or self.base, headers=headers, timeout=120, trust_env=False)

    def get(self, route, **parameters):
        return self.api.get(route, params=parameters).raise_for_status().json()

    def run(self, script):
        """The id of the recorded run of `script`."""
        (found,) = [run["id"] for run in self.get("/runs")["runs"] if script in run["title"] and not run["uploaded"]]
        return found

    def sql(self, run, statement, **parameters):
        return self.api.post(f"/runs/{run}/sql", json={"sql": statement, "parameters": parameters})

    def upload(self, content, name="upload"):
        return self.api.post("/runs", params={"name": name}, content=content)

    def uploaded_files(self):
        return [path for path in self.scratch.glob("memtrace-uploads-*/*/*") if path.is_file()]

    def link(self, path, view=""):
        return f"{self.base}{path}{'&' if '?' in path else '?'}token={self.token}#{view}"


@contextlib.contextmanager
def serve(directory, *arguments):
    """The service keeps its temporary files and its cache in `directory`, and must log no traceback."""
    scratch = directory / "scratch"
    scratch.mkdir()
    command = [Path(sys.executable).with_name("memtrace"), "serve", "--port", "0", *map(str, arguments)]
    variables = jobs.environment(TORCH_MEMTRACE=None, TMPDIR=scratch, TORCH_MEMTRACE_CACHE=directory / "cache")
    with open(directory / "service.log", "w+") as log:
        process = subprocess.Popen(command, cwd=directory, env=variables, stdout=subprocess.PIPE, stderr=log, text=True)
        try:
            url = process.stdout.readline().strip()
            assert url, Path(log.name).read_text()
            service = Service(process, url, scratch)
            with contextlib.closing(service.api):
                yield service
        finally:
            jobs.end(process)
            process.stdout.close()
        assert "Traceback" not in Path(log.name).read_text()
