"""Words that only a trace can explain: the names of its modules, regions, functions, ops, hosts and workers."""

from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.filters import FILTERS, LISTS
from memtrace_analysis.questions.inquiry import Inquiry

ACTIVITIES = {
    "eval": "a region or function named for evaluation, validation or testing, or a forward pass without gradients",
    "checkpoint": "torch.save, state_dict, or a region or function named for saving or checkpoints",
    "train": "the backward pass, the optimizer's step, or a forward pass with gradients that is not evaluation",
}


def resolve(inquiry: Inquiry, names: tuple[str, ...]) -> None:
    for name in names:
        found = inquiry.rows("scope/name", name=name)
        match = next((row for row in found if row["filter"] in CATALOG[inquiry.name].filters), None)
        if match is None:
            reason = f"`{inquiry.name}` cannot select by it" if found else "nothing in the trace has that name"
            inquiry.note(f"'{name}' was not applied: {reason}.")
            continue
        key, earlier = match["filter"], inquiry.filters.get(match["filter"])
        inquiry.note(f"Read '{name}' as the {FILTERS[key].noun} {match['value']}.")
        if key in LISTS:
            inquiry.filters[key] = [*(earlier or ()), int(match["value"]) if key == "ranks" else match["value"]]
        else:
            inquiry.filters[key] = f"{earlier},{match['value']}" if earlier and key != "call" else match["value"]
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
