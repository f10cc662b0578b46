"""Separates names that occur in the job's code from names made from its data, which no bundle may hold.

The latter go to the table `data_names`. probe/src/code_names.h does the same for the names in a reference path.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from types import CodeType, FrameType, FunctionType, ModuleType

from torch_memtrace.common.introspection import attributes, is_a
from torch_memtrace.environment.user_code import is_user_file
from torch_memtrace.recording import Recording
from torch_memtrace.sources import notebook

_WORD = re.compile(r"[^\W_]+")
_NUMBERED = re.compile(r"(.*?)_?(\d{1,3})?", re.DOTALL)  # a longer number is more likely an id than a position
_TEXT = re.compile(r"""("{3}|'{3}|["'])(?:\\.|[^\\])*?\1|#[^\n]*""", re.DOTALL)  # a cell's strings and comments
_TORCH_WORDS = ("default", "pg", "undefined", "mesh", "dim", "split")  # in its descriptions of process groups
_MAX_REGIONS = 1 << 16  # the probe records no more names than this


class CodeNames:
    def __init__(self, recorder: Recording) -> None:
        self._probe, self._outbox = recorder.probe, recorder.outbox
        self._identifiers: set[str] = set()  # of the user's code
        self._words = {"", *_TORCH_WORDS}  # of its identifiers and strings
        self._code_read: set[tuple[int, int]] = set()
        self._of_classes: dict[int, set[str]] = {}
        self._module_sizes: dict[str, int] = {}
        self._cells = 0
        self._regions: set[str] = set()
        self._data: set[str] = set()
        self._read_frames()  # a module's top-level code is gone once it has run

    def of_user(self, is_fresh: bool = False) -> set[str]:
        """With `is_fresh`, after reading whatever code has been loaded since."""
        if is_fresh:
            self._read_frames()
            self._read_modules()
            self._read_cells()
        return self._identifiers

    def of_running_code(self) -> set[str]:
        """Without a look at every module, whose pages a forked process would then copy."""
        self._read_frames()
        self._read_cells()
        return self._identifiers

    def check_members(self, members: Iterable[tuple[str, type]], classes: Iterable[type]) -> None:
        """The names and types of a model's modules and tensors. Its own classes may also give a name as a string."""
        bases = {id(base): base for kind in classes for base in type.mro(kind)}
        spelled = set[str]().union(*map(self._spelled_by, bases.values()))

        def occurs(name: str, kind: type) -> bool:
            stem = _stem(name)
            is_spelled = any(each in spelled or each in self._identifiers for each in (name, stem))
            return is_spelled or stem.lower() in kind.__name__.lower()  # as in `conv1`, or a bare position

        members = [(name, kind) for name, kind in members if name not in self._data]
        self.of_user(is_fresh=not all(occurs(*member) for member in members))
        for name, kind in members:
            if occurs(name, kind):
                self._identifiers.add(name)
            else:
                self._note_data(name)

    def check_variable(self, path: str) -> None:
        """Such as `trainer.models[0]`."""
        for name in set(re.split(r"\.|\[\d+\]", path)) - {""} - self.of_user(is_fresh=True):
            self._note_data(name)

    def check_label(self, name: str) -> None:
        """Of a region or a process group."""
        if name in self._regions or len(self._regions) >= _MAX_REGIONS:
            return
        self._regions.add(name)

        def occurs(text: str) -> bool:
            return all(word in self._words or _stem(word) in self._words for word in _WORD.findall(text))

        if not occurs(name):
            self._read_frames()
        for part in re.split(r"[./]", name):
            if not occurs(part):
                self._note_data(part)

    def _note_data(self, name: str) -> None:
        if name not in self._data:
            self._data.add(name)
            self._outbox.tell("data_names", self._outbox.now_ns(), name)

    def _spelled_by(self, kind: type) -> set[str]:
        if id(kind) not in self._of_classes:
            codes = self._probe.code_of(kind)
            strings = [text for code in codes for text in _strings(code) if " " not in text]
            words = [word for text in strings for word in re.findall(r"\w+", text)]
            self._of_classes[id(kind)] = {
                *(name for code in codes for name in code.co_names),
                *words,
                *map(_stem, words),
            }
        return self._of_classes[id(kind)]

    def _read(self, thing: object) -> None:
        for code in self._probe.code_of(thing):
            names = [*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars]
            self._identifiers.update(names)
            self._words.update(_WORD.findall(" ".join([*names, *_strings(code)])))

    def _read_frames(self) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            if is_user_file(code.co_filename) and (key := (id(code), hash(code.co_names))) not in self._code_read:
                self._code_read.add(key)
                self._read(code)
            frame = frame.f_back

    def _read_modules(self) -> None:
        for name, module in list(sys.modules.items()):
            names = attributes(module) if is_a(module, ModuleType) else {}
            file = names.get("__file__")
            if self._module_sizes.get(name) != len(names) and (
                name == "__main__" or (type(file) is str and is_user_file(file))
            ):
                self._module_sizes[name] = len(names)
                for value in list(names.values()):
                    if is_a(value, FunctionType, type):
                        self._read(value)

    def _read_cells(self) -> None:
        cells = notebook.sources()
        for source in cells[self._cells :]:
            self._identifiers.update(re.findall(r"\w+", _TEXT.sub(" ", source)))
        self._cells = len(cells)


def _stem(name: str) -> str:
    return _NUMBERED.fullmatch(name)[1]  # type: ignore[index]  # it matches anything


def _strings(code: CodeType) -> list[str]:
    """The names of keyword arguments and the keys of a dict literal are stored in tuples."""
    constants = (each for value in code.co_consts for each in (value if type(value) is tuple else (value,)))
    return [each for each in constants if type(each) is str]
