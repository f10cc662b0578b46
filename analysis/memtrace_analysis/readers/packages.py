"""Installed packages that count as the user's code, though they did not when the job was recorded."""

from collections.abc import Sequence

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.runs import Run
from torch_memtrace.environment.settings import parse_packages


def count_as_user_code(run: Run, names: Sequence[str]) -> None:
    try:
        packages = parse_packages(",".join(names))
    except ValueError as error:
        raise MemtraceError(f"{','.join(names)!r} is not a list of packages: {error}.") from None
    tables = (trace_files.read_table(file) for process in run.processes for file in process.files.get("frames", []))
    files = {file for table in tables for file in table["file"].to_pylist() if file}
    inside = {file: file.replace("\\", "/").rpartition("-packages/")[2] for file in files if "-packages" in file}
    for package in packages:
        folder = package.replace(".", "/")
        found = sorted(file for file, path in inside.items() if path.startswith((f"{folder}/", f"{folder}.py")))
        if not found:
            there = sorted({path.partition("/")[0].removesuffix(".py") for path in inside.values()})
            raise MemtraceError(
                f"No stack in the trace goes through an installed package called {package}. "
                f"The trace has these packages: {', '.join(there[:20]) or 'none'}."
            )
        run.user_package_files += found
