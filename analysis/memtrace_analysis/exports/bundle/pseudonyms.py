"""Pseudonyms for what identifies a machine or a person, and their removal from free text."""

from __future__ import annotations

import contextlib
import getpass
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from memtrace_analysis.exports.bundle.addresses import find_addresses

_Span = tuple[int, int, str]  # of a text, with what replaces it
_USER_IN_PATH = re.compile(r"(?:/(?:home|homes|users|user|u)/|torchinductor_|pytest-of-)([^/]+)", re.IGNORECASE)
_HOME_IN_PATH = re.compile(r".*?/(?:home|homes|users|user|u)/[^/]+", re.IGNORECASE)
# These are common words in code, and stay there. As directories they go, like any other.
_COMMON_WORDS = {
    "adam", "admin", "agent", "app", "batch", "build", "cache", "client", "cluster", "compute", "cpu", "cuda", "data",
    "debian", "default", "dev", "docker", "eval", "gpu", "guest", "head", "home", "host", "job", "layer", "linear",
    "linux", "load", "local", "localhost", "login", "main", "master", "max", "model", "mpi", "node", "peer", "python",
    "pytorch", "rank", "root", "run", "runner", "server", "slurm", "step", "tensor", "test", "tmp", "torch", "train",
    "trainer", "ubuntu", "user", "work", "worker", "workspace",
}  # fmt: skip
_SHORTEST_DISTINCT_NAME = 5  # a shorter name, such as ann, is also part of ordinary words, such as channel
_PIECE = re.compile(r"[^\W_]+")
_LETTERS_BEFORE = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+)?$")
_LETTERS_AFTER = re.compile(r"[A-Z]*[a-z]*")
_SENSITIVE = re.compile(
    r"(?P<url>\w+://\S+)|(?P<email>[\w.+-]+@[\w-]+(?:\.[\w-]+)+)"
    r"|(?P<gpu>(?:GPU[-_]|MIG[-_])?[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})"
    r"|(?P<path>(?:(?<![\w.)\]])/|~/|\b[a-z]:[\\/]|\\\\|/(?:home|users)/)[^\s'\"]+)",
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
        users, homes = _users_and_homes(paths)
        words = {endpoint.rpartition(":")[0]: alias for endpoint, alias in self.address.given.items()}
        words |= {home: "home" for home in homes if home.count("/") > 1}
        words |= dict.fromkeys(users, "user")
        for host, alias in self.host.given.items():
            words |= dict.fromkeys(itertools.accumulate(host.split("."), "{}.{}".format), alias)
        spelled = {tuple(_PIECE.findall(word.lower())): alias for word, alias in words.items()}
        known = sorted(filter(_is_identifying, spelled), key=lambda pieces: (-len("".join(pieces)), pieces))
        # Whatever stood between a name's pieces may have been replaced or dropped to make an identifier.
        self._known = [(re.compile(r"[\W_]{0,3}".join(map(re.escape, word)), re.I), spelled[word]) for word in known]
        joinable = sorted(_COMMON_WORDS | {"".join(word) for word in known})
        self._joinable_words = re.compile(f"(?:{'|'.join(map(re.escape, joinable))}){{0,3}}", re.IGNORECASE)
        top_level = [rf"{re.escape(home)}(?![^\W_])" for home in sorted(homes) if re.fullmatch("/[^/]+", home)]
        self._top_level_home = re.compile("|".join(top_level) or "(?!)")

    def without_known(self, text: str) -> str:
        """`text` without the run's user, home and host names."""
        return _replaced(text, self._known_names(text))

    def anonymous(self, text: str) -> str:
        """Also without IP addresses."""
        return _replaced(text, [*self._known_names(text), *self._addresses(text)])

    def scrubbed(self, text: str) -> str:
        """Also without anything shaped like a URL, a UUID or an absolute path."""
        shaped = [(*match.span(), f"<{match.lastgroup}>") for match in _SENSITIVE.finditer(text)]
        shaped += [(*match.span(), "<home>") for match in self._top_level_home.finditer(text)]
        return _replaced(text, [*shaped, *self._known_names(text), *self._addresses(text)])

    def _addresses(self, text: str) -> Iterator[_Span]:
        return ((start, end, self.address(text[start:end])) for start, end in find_addresses(text))

    def _known_names(self, text: str) -> Iterator[_Span]:
        for pattern, alias in self._known:
            position = 0
            while match := pattern.search(text, position):
                position = match.start() + 1
                if self._is_the_name(match):
                    yield *match.span(), alias

    def _is_the_name(self, match: re.Match[str]) -> bool:
        """A short name counts where it is a word, or is joined only to common words, as in `anngpu0`."""
        found, before, after = match[0], match.string[: match.start()], match.string[match.end() :]
        if len(found) >= _SHORTEST_DISTINCT_NAME or not found.isascii() or (len(found) > 2 and not found.isalpha()):
            return True
        begins = found[0].isupper() and not before[-1:].isupper()
        ends = after[:1].isupper() and (not found[-1].isupper() or after[1:2].islower())
        left, right = _LETTERS_BEFORE.search(before[-40:]), _LETTERS_AFTER.match(after)
        return all(
            is_edge or self._joinable_words.fullmatch(letters[0] if letters else "")
            for is_edge, letters in ((begins, left), (ends, right))
        )


def _replaced(text: str, spans: Iterable[_Span]) -> str:
    """All at once, because two can overlap, and replacing one would hide the rest of the other."""
    pieces, done = [], 0
    for start, end, alias in sorted(spans, key=lambda span: (span[0], -span[1])):
        if end > done:
            pieces += [text[done:start], alias]
            done = end
    return "".join([*pieces, text[done:]])


def _is_identifying(pieces: tuple[str, ...]) -> bool:
    word = "".join(pieces)
    return len(word) > 1 and not word.isdigit() and word not in _COMMON_WORDS


def _users_and_homes(paths: Iterable[str]) -> tuple[set[str], set[str]]:
    """Those that the trace's paths show, and those of whoever is bundling it."""
    paths = [path.replace("\\", "/") for path in paths]
    users = {user for path in paths for user in _USER_IN_PATH.findall(path)}
    homes = {match[0] for path in paths if (match := _HOME_IN_PATH.match(path))}
    with contextlib.suppress(KeyError, OSError):  # a container may have no entry for its user
        users.add(getpass.getuser())
    with contextlib.suppress(RuntimeError):
        users.add(Path.home().name)
        homes.add(str(Path.home()))
    return users, homes
