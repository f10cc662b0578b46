"""Pseudonyms for what identifies a machine or a person, and their removal from free text."""

from __future__ import annotations

import contextlib
import getpass
import re
from collections.abc import Iterable
from pathlib import Path

_USER_IN_PATH = re.compile(r"(?:/(?:home|homes|users|user|u)/|torchinductor_|pytest-of-)([^/]+)", re.IGNORECASE)
# These are common words in code, and stay there. As directories they go, like any other.
_IMPERSONAL = {
    "adam", "admin", "app", "data", "dev", "gpu", "host", "local", "localhost", "main", "master", "max", "model",
    "mpi", "node", "root", "server", "slurm", "test", "train", "ubuntu", "user", "worker",
}  # fmt: skip
_UNMISTAKABLE_LENGTH = 7  # a shorter name is removed only where it is a whole word
_SENSITIVE = re.compile(
    r"(?P<url>\w+://\S+)|(?P<email>[\w.+-]+@[\w-]+(?:\.[\w-]+)+)"
    r"|(?P<gpu>(?:GPU-|MIG-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
    r"|(?P<address>(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?![\w.])|\[[0-9a-f]*:[0-9a-f:]+\])"
    r"|(?P<path>(?:(?<![\w.)\]])/|~/|\b[a-z]:[\\/]|\\\\)[^\s'\"]+)",
    re.IGNORECASE,
)


class Pseudonyms:
    """Numbers names, and keeps the order of those given at the start, so that rows sort as they did."""

    def __init__(self, prefix: str, names: Iterable[str] = ()) -> None:
        ordered = sorted(set(names))
        self._prefix, self._width = prefix, len(str(max(len(ordered) - 1, 0)))
        self.given: dict[str, str] = {}
        for name in ordered:
            self(name)

    def __call__(self, name: str) -> str:
        return self.given.setdefault(name, f"{self._prefix}-{len(self.given):0{self._width}d}")


class Names:
    def __init__(
        self, hosts: Iterable[str], gpus: Iterable[str], endpoints: Iterable[str], paths: Iterable[str]
    ) -> None:
        self.host, self.gpu = Pseudonyms("host", hosts), Pseudonyms("GPU", gpus)
        self.address, self.launch = Pseudonyms("address", endpoints), Pseudonyms("launch")
        self.worker = Pseudonyms("worker")
        words = {endpoint.rpartition(":")[0]: alias for endpoint, alias in self.address.given.items()}
        words |= dict.fromkeys(_user_names(paths), "user")
        for host, alias in self.host.given.items():
            words |= {host: alias, host.partition(".")[0]: alias}
        self._aliases = {
            word.lower(): alias
            for word, alias in words.items()
            if len(word) > 1 and not word.isdigit() and word.lower() not in _IMPERSONAL
        }
        patterns = map(_word_pattern, sorted(self._aliases, key=len, reverse=True))
        self._known = re.compile("|".join(patterns) or r"(?!)")

    def without_known(self, text: str) -> str:
        """`text` without the run's user and host names."""
        return self._known.sub(lambda match: self._aliases.get(match[0].lower(), "user"), text)

    def scrubbed(self, text: str) -> str:
        """Also without anything shaped like an address, a UUID or an absolute path."""
        return self.without_known(_SENSITIVE.sub(lambda match: f"<{match.lastgroup}>", text))


def _word_pattern(word: str) -> str:
    if len(word) >= _UNMISTAKABLE_LENGTH:
        return f"(?i:{re.escape(word)})"
    return rf"(?<![A-Za-z0-9])(?i:{re.escape(word)})(?![A-Za-z])"


def _user_names(paths: Iterable[str]) -> set[str]:
    """Those that the trace's paths show, and that of whoever is bundling it."""
    users = {user for path in paths for user in _USER_IN_PATH.findall(path.replace("\\", "/"))}
    with contextlib.suppress(KeyError, OSError, RuntimeError):  # a container may have no entry for its user
        users.add(getpass.getuser())
        users.add(Path.home().name)
    return users
