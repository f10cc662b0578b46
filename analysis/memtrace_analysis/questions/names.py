"""Words that only a trace can explain: the names of its modules, regions, functions, files, ops, hosts and workers."""

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.questions.question import Meanings

ACTIVITIES = {
    "eval": "a region or function named for evaluation, validation or testing, or a forward pass without gradients",
    "checkpoint": "torch.save, state_dict, or a region or function named for saving or checkpoints",
    "train": "the backward pass, the optimizer's step, or a forward pass with gradients that is not evaluation",
    "loss": "the loss's ops, and a module or function that is named for it, with their backward passes",
}
_MAX_NAMES = 12
_NOUNS = {"hosts": "host", "ranks": "rank", "call": "function"}
# What a name can be if the trace has no such thing as it looks like: a model may compute its own layer norm.
_INSTEAD = {"op": "module", "layer": "module", "module": "call", "file": "library"}


class Resolver:
    """Says what a name in a question means. Until the trace has been asked, it only collects the names."""

    def __init__(self, meanings: Meanings | None, notes: list[str]) -> None:
        self._meanings, self._notes = meanings, notes
        self.pending: dict[str, None] = {}

    def resolve(self, name: str, usual: str | None = None) -> dict[str, str]:
        """The filter that the trace has for `name`, if any. `usual` is the kind of thing that it looks like."""
        spellings = [name] if usual else [name, name.removesuffix("s")]
        if self._meanings is None:
            self.pending |= dict.fromkeys(spellings)
            return {}
        found = next((self._meanings[spelling] for spelling in spellings if spelling in self._meanings), {})
        kind = next((kind for kind in ((usual, _INSTEAD[usual]) if usual else found) if kind in found), None)
        if kind and kind != "module" and not usual:
            self._notes.append(f"Read '{name}' as the {_NOUNS.get(kind, kind)} {found[kind]}.")
        return {kind: found[kind]} if kind else {}


def meanings_in(database: Database, names: tuple[str, ...]) -> Meanings:
    found = {name: database.rows(load("questions/scope/name"), name=name) for name in names[:_MAX_NAMES]}
    return {name: {row["filter"]: row["value"] for row in rows} for name, rows in found.items() if rows}


def explain_activities(inquiry: Inquiry) -> None:
    for region in inquiry.filters.get("region", "").split(","):
        if region in ACTIVITIES:
            inquiry.note(f"'{region}' means {ACTIVITIES[region]}.")


def unmarked_regions(inquiry: Inquiry) -> list[str]:
    """The regions that were asked for and that no allocation belongs to."""
    regions = inquiry.parameters["region"] or ()
    return [region for region in regions if not inquiry.rows("scope/region", region=[region])]


def how_to_mark(region: str) -> str:
    if "epoch" in region:
        return (
            f"Epochs were not recorded, so '{region}' is unknown; it was not read as a step. Ask about steps, "
            'or wrap each epoch in torch_memtrace.region(f"epoch {number}").'
        )
    return f"Nothing in the trace is marked as '{region}'. Wrap that code in torch_memtrace.region({region!r})."
