"""The recorder's imports go one way, those inside functions and for typing included."""

import ast
import graphlib
from pathlib import Path

import torch_memtrace

PACKAGE = Path(torch_memtrace.__file__).parent
# Each may import from those before it. `__init__` is last, except for its version number.
ORDER = [
    "common", "schema", "serialization", "compact_events", "environment", "channel", "replay", "writing", "probe",
    "recording", "state", "sources", "session", "autoload", "__init__",
]  # fmt: skip
MODULES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}


def names_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (".".join(filter(None, [getattr(node, "module", None), alias.name])) for alias in node.names)


def modules_imported_by(path):
    for top, *parts in (name.split(".") for name in names_imported_by(path)):
        if top == PACKAGE.name and parts != ["__version__"]:
            candidates = [parts, [*parts, "__init__"], parts[:-1], [*parts[:-1], "__init__"]]
            yield next(module for module in map(tuple, candidates) if module in MODULES)


IMPORTS = {module: set(modules_imported_by(path)) for module, path in MODULES.items()}


def test_no_part_imports_a_later_one():
    pairs = [(module, other) for module, others in IMPORTS.items() for other in others]
    assert [(module, other) for module, other in pairs if ORDER.index(other[0]) > ORDER.index(module[0])] == []
    assert (("autoload",), ("session", "lifecycle")) in pairs  # an import inside a function is seen


def test_there_is_no_import_cycle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(MODULES)


def test_the_recorder_does_not_import_the_analysis():
    imported = {name.partition(".")[0] for path in MODULES.values() for name in names_imported_by(path)}
    assert "torch" in imported
    assert not imported & {"memtrace_analysis", "duckdb", "typer"}
