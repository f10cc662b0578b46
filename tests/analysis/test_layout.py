"""Imports go one way, those inside functions and for typing included."""

import ast
import graphlib
from pathlib import Path

import memtrace_analysis
import torch_memtrace

PACKAGE = Path(memtrace_analysis.__file__).parent
# Each may import from those before it.
ORDER = [
    "errors", "text", "result", "readers", "importers", "engine", "whatif", "findings", "questions", "comparison",
    "trace", "__init__", "live", "embedded", "dry_run", "web", "exports", "cli", "__main__",
]  # fmt: skip
MODULES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                top, *parts = ".".join(filter(None, [getattr(node, "module", None), alias.name])).split(".")
                assert top != "torch", path
                if top == PACKAGE.name:
                    candidates = [parts, [*parts, "__init__"], parts[:-1], [*parts[:-1], "__init__"]]
                    yield next(module for module in map(tuple, candidates) if module in MODULES)


IMPORTS = {module: set(imported_by(path)) for module, path in MODULES.items()}


def test_no_part_imports_a_later_one():
    pairs = [(module, other) for module, others in IMPORTS.items() for other in others]
    assert [(module, other) for module, other in pairs if ORDER.index(other[0]) > ORDER.index(module[0])] == []
    assert (("trace",), ("questions", "__init__")) in pairs  # an import inside a function is seen


def test_no_modules_import_one_another_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(MODULES)


def test_few_modules_are_outside_a_subpackage():
    assert len({path.stem for path in PACKAGE.glob("*.py")} - {"__init__", "trace", "errors"}) <= 4
    recorder = Path(torch_memtrace.__file__).parent
    assert len({path.stem for path in recorder.glob("*.py")} - {"__init__", "autoload", "schema"}) <= 4
