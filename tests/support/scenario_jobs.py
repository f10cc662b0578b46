"""The jobs that run several scenarios, and each scenario's diagnosis and truth."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import memtrace_analysis
from support import diagnoses, jobs


@dataclass(frozen=True)
class Scenario:
    script: Path
    path: Path
    attempt: int | None
    truths: list[dict]  # what the scenario's processes said of themselves

    @property
    def diagnosis(self):
        return diagnoses.diagnosed(self.path, self.attempt)

    @property
    def kinds(self):
        return diagnoses.kinds(self.path, self.attempt)

    @property
    def problems(self):
        return diagnoses.problems(self.path, self.attempt)

    def among(self, *kinds):
        """The findings of those kinds alone."""
        return diagnoses.diagnosed(self.path, self.attempt, kinds).findings

    def rows(self, sql):
        with memtrace_analysis.open(self.path, attempt=self.attempt) as trace:
            return [tuple(row.values()) for row in trace.sql(sql).rows.to_pylist()]

    def the(self, kind):
        return diagnoses.the(kind, self.path, self.attempt)

    def only_problem(self, kind):
        return diagnoses.only_problem(kind, self.path, self.attempt)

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
    """A job of tests/jobs/findings, which records each scenario as a run. Returns a function from name to Scenario."""
    script = jobs.JOBS / "findings" / name
    job = record(script, *arguments, **options)
    return lambda scenario: Scenario(script, job.directory / "runs" / scenario, None, _said(job, scenario))


def as_attempts(record, name, *scenarios, **options):
    """A job of tests/jobs/distributed_faults, in which each scenario is an attempt."""
    script = jobs.JOBS / "distributed_faults" / name
    job = record(script, *scenarios, **options)
    return lambda scenario: Scenario(script, job.trace, scenarios.index(scenario), _said(job, scenario))


def _said(job, scenario):
    return [said for said in job.truth if said["scenario"] == scenario]


def place(finding):
    return finding.file, finding.line
