"""The jobs that play several scenes, and each scene's diagnosis and truth."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import memtrace_analysis
from support import diagnoses, jobs


@dataclass(frozen=True)
class Scene:
    script: Path
    path: Path
    attempt: int | None
    truths: list[dict]  # what the scene's processes said of themselves

    @property
    def diagnosis(self):
        return diagnoses.diagnosed(self.path, self.attempt)

    @property
    def kinds(self):
        return diagnoses.kinds(self.path, self.attempt)

    @property
    def alarms(self):
        return diagnoses.alarms(self.path, self.attempt)

    def among(self, *kinds):
        """The findings of those kinds alone."""
        return diagnoses.diagnosed(self.path, self.attempt, kinds).findings

    def rows(self, sql):
        with memtrace_analysis.open(self.path, attempt=self.attempt) as trace:
            return [tuple(row.values()) for row in trace.sql(sql).rows.to_pylist()]

    def the(self, kind):
        return diagnoses.the(kind, self.path, self.attempt)

    def only_alarm(self, kind):
        return diagnoses.only_alarm(kind, self.path, self.attempt)

    def truth(self, key, rank=None):
        (value,) = [said[key] for said in self.truths if key in said and rank in (None, said.get("rank"))]
        return value

    def place(self, text):
        """The file and number of the script's line that ends with `text`."""
        lines = self.script.read_text().splitlines()
        (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(text)]
        return str(self.script), number


def forking(record):
    """As `record`, with the ranks forked. Each would otherwise spend longer importing torch than on all the rest."""

    def record_forked(script, *arguments, ranks=None, **options):
        env = {"FORKED_RANKS": ranks, "SCRIPT_VERSION": zlib.crc32(script.read_bytes())}  # an edit records it again
        return record(jobs.JOBS / "findings" / "forking.py", script, *arguments, env=env, **options)

    return record_forked


def as_runs(record, name, *arguments, **options):
    """A job of tests/jobs/findings, which records each scene as a run. Returns a function from name to Scene."""
    script = jobs.JOBS / "findings" / name
    job = record(script, *arguments, **options)
    return lambda scene: Scene(script, job.directory / "runs" / scene, None, _said(job, scene))


def as_attempts(record, name, *scenes, **options):
    """A job of tests/jobs/distributed_faults, in which each scene is an attempt."""
    script = jobs.JOBS / "distributed_faults" / name
    job = record(script, *scenes, **options)
    return lambda scene: Scene(script, job.trace, scenes.index(scene), _said(job, scene))


def _said(job, scene):
    return [said for said in job.truth if said["scene"] == scene]


def place(finding):
    return finding.file, finding.line
