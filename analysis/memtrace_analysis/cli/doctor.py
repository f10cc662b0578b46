"""memtrace doctor"""

import json
import os
import subprocess
import sys

import typer

from memtrace_analysis.cli.options import Format, FormatOption
from memtrace_analysis.errors import MemtraceError

_STYLES = {"ok": "green", "note": "yellow", "problem": "bold red"}


def doctor(output: FormatOption = Format.table) -> None:
    """Check that this environment can record and dry-run, and compile the C++ parts now. Exits with 1 on a problem."""
    import pyarrow as pa

    from memtrace_analysis.cli.output import console, show
    from memtrace_analysis.result import Result
    from memtrace_analysis.text.units import plain

    checks = _run_checks()
    if output is Format.table:
        for check in checks:
            console().print(f"{check['status']:<9}", style=_STYLES[check["status"]], end="")
            console().print(f"{check['check']:<11}{plain(check['detail'])}", soft_wrap=True)
    else:
        show(Result(pa.Table.from_pylist(checks), []), output)
    if any(check["status"] == "problem" for check in checks):
        raise typer.Exit(1)


def _run_checks() -> list[dict[str, str]]:
    """In another process, because the analysis never imports torch."""
    command = [sys.executable, "-m", "torch_memtrace.session.doctor"]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, env={**os.environ, "TORCH_MEMTRACE": ""})
    checks = [json.loads(line) for line in result.stdout.splitlines() if line.startswith('{"check"')]
    if any(check["check"] == "torch" and check["status"] == "ok" for check in checks):
        checks.append(_dry_run_check())
    if result.returncode:
        detail = f"the checks exited with status {result.returncode}; try `python -c 'import torch'`"
        checks.append({"check": "torch", "status": "problem", "detail": detail})
    return checks


def _dry_run_check() -> dict[str, str]:
    """Only a note if it is not possible, since recording does not depend on it."""
    from memtrace_analysis.dry_run import runner
    from memtrace_simulator import isolation

    try:
        built = runner.prepare().parents[1]
        status, detail = "ok", f"the simulator is built, in {built}. {isolation.describe(isolation.Policy())}"
    except (MemtraceError, isolation.IsolationUnavailable, OSError) as error:
        status, detail = "note", str(error)
    return {"check": "dry-run", "status": status, "detail": detail}
