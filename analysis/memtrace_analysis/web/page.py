"""A run's page, put together from its parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.findings import Diagnosis
from memtrace_analysis.result import Row
from memtrace_analysis.web.commands import trace_arguments
from memtrace_analysis.web.detail import Detail
from memtrace_analysis.web.parts import (
    breakdown,
    collectives,
    findings,
    grid,
    heading,
    holders,
    keepers,
    segments,
    timeline,
    waste,
)
from memtrace_analysis.web.parts.places import Place, find_places


class Page:
    """`trace` is the path that the page's commands give, if that is not the run's own."""

    def __init__(self, database: Database, diagnosis: Diagnosis, trace: str | None = None) -> None:
        self._database, self._diagnosis = database, diagnosis
        self._trace = trace_arguments(database.run, trace)
        self._places = find_places(database)
        self._cards = findings.cards(database, diagnosis, self._places)
        with_findings = [card.place for card in self._cards if card.place]
        by_importance = sorted(self._places.values(), key=lambda place: (not place.has_oom, place.importance))
        self._ranked = list({place.key: place for place in [*with_findings, *by_importance]}.values())

    def summary(self, detail: Detail) -> dict[str, Any]:
        """What the templates need to name the run and show its findings."""
        return {
            "heading": heading.heading(self._database, self._places),
            "trace": self._trace,
            "verdict": self._diagnosis.verdict,
            "cards": self._cards[: detail.rows],
            "findings_left_out": max(len(self._cards) - detail.rows, 0),
        }

    def context(self, detail: Detail) -> dict[str, Any]:
        """What the templates need for the whole page."""
        database = self._database
        return self.summary(detail) | {
            "places": self._places,
            "about_hosts": not self._ranked or self._ranked[0].kind != "gpu",
            "grid": grid.grid(database, detail.rows),
            "breakdowns": breakdown.breakdowns(database, detail.rows),
            "waste": waste.largest(database),
            "ooms": segments.ooms_with_segments(database, detail.segments),
            "collectives": collectives.last_calls(database, self._diagnosis.findings),
            "notes": list(dict.fromkeys([*self._diagnosis.notes, *database.notes]))[: detail.rows],
        }

    def directory(self, most: int | None = None) -> dict[str, Any]:
        """What the scripts need to offer a choice of GPUs and hosts."""
        offered = {place.key for place in self._ranked[:most]}
        views = {card.place.key: card.view for card in reversed(self._cards) if card.place}  # the worst decides
        places = {
            key: vars(place) | views.get(key, {}) | {"origin": str(place.origin)}  # too large for a JavaScript number
            for key, place in self._places.items()
            if key in offered
        }
        return {"first": self._ranked[0].key if self._ranked else None, "places": places}

    def scans(self, most: int, places: Sequence[Place] = ()) -> dict[str, list[Row]]:
        """The heap scans of `places`, or else of those where a finding links to one."""
        linked = [card.scan for card in self._cards if card.scan]
        return keepers.for_page(self._database, places or [self._places[row["place"]] for row in linked], most, linked)

    def embedded(self, detail: Detail) -> dict[str, Any]:
        """The directory with its timelines and live allocations, for a page that has no service behind it."""
        database, most = self._database, detail.places + detail.other_places
        detailed, others = self._ranked[: detail.places], self._ranked[detail.places : most]
        drawn = timeline.draw(database, detailed, detail.points)
        drawn |= timeline.draw(database, others, detail.other_points, detailed=False)
        later = timeline.draw(database, [p for p in detailed if p.has_slow_startup], detail.points, skip_startup=True)
        times = [card.ts_ns for card in self._cards if card.ts_ns]
        listings = holders.at_moments(database, detailed, detail.holders, folds=True, times=times)
        # Listing a host's tensors takes a pass over the events of all its processes.
        brief = holders.at_moments(database, [p for p in others if p.kind != "host"], detail.other_holders)
        listings += [listing for listing in brief if listing.moment["name"] != "end"]
        return self.directory(most) | {
            "timelines": {key: each.for_page() for key, each in drawn.items()},
            "afterStartup": {key: each.for_page() for key, each in later.items()},
            "holders": holders.for_page(database, listings, detail.stack_depth),
            "scans": self.scans(detail.holders, detailed),
            "coarse": [place.key for place in others],
        }
