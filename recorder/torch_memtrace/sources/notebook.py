"""What is particular to IPython: its cells' numbers, and the names under which it keeps what they showed or raised."""

from __future__ import annotations

import re
import sys
from typing import Any

from torch_memtrace.channel.outbox import Outbox
from torch_memtrace.common.introspection import attributes, stored

_RESULTS = re.compile(r"_{1,3}|_\d+")


def _shell() -> Any:
    module = sys.modules.get("IPython.core.interactiveshell")
    return stored(stored(module, "InteractiveShell"), "_instance") if module else None


class Cells:
    """A cell's file has a name like /tmp/ipykernel_7/2815694312.py, which tells its author nothing."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._written: dict[str, int] = {}

    def sample(self) -> None:
        numbers = stored(stored(shell, "compile"), "_filename_map") if (shell := _shell()) is not None else None
        for file, number in list(numbers.items()) if type(numbers) is dict else ():
            if self._written.get(file) != number:
                self._written[file] = number
                self._outbox.put("cells", number, file)


def sources() -> list[str]:
    """The text of each cell that has run, in order."""
    names = _namespace(shell) if (shell := _shell()) is not None else {}
    return [cell for cell in cells if type(cell) is str] if type(cells := names.get("_ih")) is list else []


def _namespace(shell: Any) -> dict[str, Any]:
    fields = attributes(shell)  # newer versions have a property in front of the namespace
    return dict(fields.get("_user_ns") or fields.get("user_ns") or {})


def namespaces() -> list[tuple[bytes, dict[str, Any]]]:
    """Where to look for keepers first: the user's own variables, then what IPython keeps without being asked."""
    if (shell := _shell()) is None:
        return []
    names, hidden = _namespace(shell), attributes(shell).get("user_ns_hidden", {})
    results = {name: value for name, value in names.items() if type(name) is str and _RESULTS.fullmatch(name)}
    own = {
        name: value for name, value in names.items() if name not in results and hidden.get(name, hidden) is not value
    }
    last = [(b"sys", {name: vars(sys).get(name)}) for name in ("last_value", "last_traceback")]
    return [(b"", own), (b"", {"Out": names.get("Out")}), (b"", results), *last]
