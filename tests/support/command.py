"""The memtrace command in this process, which saves a second of imports. jobs.memtrace starts the installed one."""

import subprocess

from typer.testing import CliRunner

from memtrace_analysis import cli


def memtrace(*arguments, env=None):
    words = list(map(str, arguments))
    result = CliRunner().invoke(
        cli.build_app(words[:1]), words, env={"COLUMNS": "160"} | (env or {}), catch_exceptions=False
    )
    return subprocess.CompletedProcess(words, result.exit_code, result.stdout, result.stderr)
