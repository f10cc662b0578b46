"""Pack a staged run: whole if it fits, and otherwise thinned until it does."""

from __future__ import annotations

import functools
import itertools
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memtrace_analysis.engine.caveats import is_damage
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.exports.bundle import fitting, thinning
from memtrace_analysis.exports.bundle.fitting import Share, zipped_size
from memtrace_analysis.exports.bundle.packing import pack
from memtrace_analysis.exports.bundle.staging import Damage, write_process_facts
from memtrace_analysis.exports.bundle.study import Attempt, Study
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.trace_files import TraceFile
from memtrace_analysis.text import units
from memtrace_analysis.text.formats import markdown_text
from torch_memtrace import schema

_BEST_SHRINKAGE = 8  # of re-batching and deflate together; a larger run is not even tried whole
_NOTES_BYTES = 1500
_MOST_DAMAGE_NOTES = 5
_NO_REPORT = "report.html went. `memtrace report` makes one from the bundle."


@dataclass(frozen=True)
class Bundle:
    size: int
    summary: str
    went: list[str]  # sentences; none if the bundle is whole


@dataclass
class Writer:
    staged: Path
    found: Study
    damage: Damage
    notes: list[str]  # those of the original that its files do not hold
    redacted: bool
    output: Path  # a scratch directory for the runs
    draft: Path

    def write(self, max_size: int) -> Bundle:
        if sum(file.stat().st_size for file in self.staged.rglob("*.arrows")) <= _BEST_SHRINKAGE * max_size:
            self._write_whole()
            bundle = self._pack([])
            if bundle.size <= max_size:
                return bundle
        texts = [
            self.found.summary,
            *(json.dumps([attempt.findings, attempt.checks]) for attempt in self.found.attempts),
        ]
        texts += [self.found.report] if self.found.report else []
        budget = max_size - sum(zipped_size(text.encode()) + _NOTES_BYTES for text in texts)
        while True:
            bundle = self._pack(self._write_thinned(budget))
            if bundle.size <= max_size:
                return bundle
            if budget <= 0:
                raise MemtraceError(
                    f"The findings and the summary alone take {units.format_size(bundle.size)}. "
                    "Give --max-size at least that."
                )
            budget -= bundle.size - max_size + max_size // 20

    def _write_whole(self) -> None:
        for process in {s.process.directory: s.process for a in self.found.attempts for s in a.subjects}.values():
            thinning.write_whole(process, self._place(process), functools.partial(self._note_damage, process))
        for attempt in self.found.attempts:
            first = attempt.subjects[0].process
            if notes := self._notes(attempt):
                write_process_facts(first, self._place(first), first.facts | self._bundle_fact(first, notes))

    def _write_thinned(self, budget: int) -> list[str]:
        """Returns what went."""
        shutil.rmtree(self.output, ignore_errors=True)
        attempts = self.found.attempts
        # The attempt that was asked for comes first, but every attempt needs a process to carry its findings.
        ordered = itertools.chain((a.subjects[0] for a in attempts), *(a.subjects for a in attempts))
        shares: dict[Path, Share] = {}
        for subject in ordered:
            shares.setdefault(subject.process.directory, Share(subject, self._place(subject.process)))
        kept = fitting.fit(list(shares.values()), budget, len(attempts) + attempts[0].essential - 1)
        went, places = [], {share.directory for share in kept}
        for attempt in attempts:
            own = [shares[subject.process.directory] for subject in attempt.subjects]
            staying, gone = ([s for s in own if (s.directory in places) == stays] for stays in (True, False))
            sentences = fitting.what_went(staying, gone)
            went += [f"Attempt {attempt.number}: {s}" if len(attempts) > 1 else s for s in sentences]
            if staying and sentences:
                note = f"This bundle was thinned to fit; its findings are those of the whole run. {' '.join(sentences)}"
                fact = self._bundle_fact(staying[0].subject.process, [*self._notes(attempt), note], attempt)
                staying[0].write_facts(**fact)
        return went

    def _bundle_fact(self, process: Process, notes: list[str], thinned: Attempt | None = None) -> dict[str, Any]:
        """A bundle of a bundle adds to what that one said."""
        earlier = process.mapping("bundle")
        fact = earlier | {"redacted": self.redacted, "notes": [*earlier.get("notes", []), *notes]}
        return {"bundle": fact | {"findings": thinned.findings, "checks": thinned.checks} if thinned else fact}

    def _notes(self, attempt: Attempt) -> list[str]:
        """Rewriting leaves damage out, so it has to be remembered."""
        damage = [
            f"{name} of {process.name} {problem} in the original, so some of what it recorded is missing."
            for process in (subject.process for subject in attempt.subjects)
            for name, problem in sorted(self.damage[process.directory])
            if is_damage(process, problem)
        ]
        return [*self.notes, *damage[:_MOST_DAMAGE_NOTES]]

    def _note_damage(self, process: Process, file: TraceFile, problem: str) -> None:
        self.damage[process.directory].add((file.path.name, problem))

    def _place(self, process: Process) -> Path:
        return self.output / process.directory.relative_to(self.staged)

    def _pack(self, thinned: list[str]) -> Bundle:
        for note in self.staged.glob(f"*/{schema.LAUNCHER_NOTE}"):
            if (folder := self.output / note.parent.name).is_dir():
                shutil.copyfile(note, folder / note.name)
        went = thinned if self.found.report else [*thinned, _NO_REPORT]
        summary = self.found.summary
        if thinned:
            summary += "\n### Thinned to fit\n\n" + "".join(f"- {markdown_text(line)}\n" for line in thinned[:20])
        documents = {"summary.md": summary} | ({"report.html": self.found.report} if self.found.report else {})
        size = pack(self.draft, self.output, documents, {"redacted": self.redacted, "thinned": went})
        return Bundle(size, summary, went)
