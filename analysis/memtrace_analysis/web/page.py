"""A run's page, put together from its parts."""

from __future__ import annotations

import functools
from typing import Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.findings import Diagnosis
from memtrace_analysis.web.detail import Detail
from memtrace_analysis.web.parts import (
    collectives,
    findings,
    grid,
    heading,
    holders,
    keepers,
    ledger,
    segments,
    timeline,
)
from memtrace_analysis.web.parts.places import Place, by_interest, find_places


class Page:
    def __init__(self, database: Database, diagnosis: Diagnosis) -> None:
        self._database, self._diagnosis = database, diagnosis
        self._places = find_places(database)
        self._cards = findings.cards(database, diagnosis, self._places)

    @functools.cached_property
    def ranked(self) -> list[Place]:
        return by_interest(self._places, [card.place.key for card in self._cards if card.place])

    @property
    def can_replay(self) -> bool:
        return any(place.kind == "gpu" and place.peak_bytes and place.has_history for place in self._places.values())

    def summary(self, detail: Detail) -> dict[str, Any]:
        """What the templates need to name the run and show its findings."""
        return {
            "heading": heading.heading(self._database, self._places),
            "verdict": self._diagnosis.verdict,
            "cards": self._cards[: detail.rows],
            "findings_left_out": max(len(self._cards) - detail.rows, 0),
            "places": self._places,
            "can_replay": self.can_replay,
            "many_ranks": len(self._database.run.ranks) > 1,
            "about_hosts": not self.ranked or self.ranked[0].kind != "gpu",
        }

    def context(self, detail: Detail) -> dict[str, Any]:
        """What the templates need for the whole page."""
        database = self._database
        return self.summary(detail) | {
            "grid": grid.grid(database, detail.rows),
            "ledgers": ledger.ledgers(database, self._places, detail.rows),
            "segment_maps": segments.segment_maps(database, detail.segments),
            "tails": collectives.tails(database, self._diagnosis.findings),
            "notes": list(dict.fromkeys([*self._diagnosis.notes, *database.notes]))[: detail.rows],
        }

    def directory(self, most: int | None = None) -> dict[str, Any]:
        """What the scripts need to offer a choice of places."""
        offered = {place.key for place in self.ranked[:most]}
        views = {card.place.key: card.view for card in reversed(self._cards) if card.place}  # the worst decides
        places = {key: _described(place) | views.get(key, {}) for key, place in self._places.items() if key in offered}
        return {"first": self.ranked[0].key if self.ranked else None, "places": places}

    def embedded(self, detail: Detail) -> dict[str, Any]:
        """The directory with its timelines and holders, for a page that has no service behind it."""
        database, most = self._database, detail.places + detail.other_places
        detailed, others = self.ranked[: detail.places], self.ranked[detail.places : most]
        drawn, busy = {}, {}
        if detail.plotly:
            drawn = timeline.draw(database, detailed, detail.points)
            drawn |= timeline.draw(database, others, detail.other_points, detailed=False)
            busy = timeline.draw(database, [p for p in detailed if p.starts_idle], detail.points, busy_only=True)
        listings = holders.at_moments(database, detailed, detail.holders, folds=True)
        # Listing a host's tensors takes a pass over the events of all its processes.
        brief = holders.at_moments(database, [p for p in others if p.kind != "host"], detail.other_holders)
        listings += [listing for listing in brief if listing.moment["name"] != "end"]
        kept = keepers.for_page(database, detailed, detail.holders)
        return self.directory(most) | {
            "timelines": {key: each.for_page() for key, each in drawn.items()},
            "busy": {key: each.for_page() for key, each in busy.items()},
            "holders": holders.for_page(database, listings, detail.stack_depth) | {"keepers": kept},
            "outlined": [place.key for place in others],
        }


def _described(place: Place) -> dict[str, Any]:
    return {
        "title": place.title,
        "kind": place.kind,
        "peak": place.peak_bytes,
        "limit": place.limit_bytes,
        "idle": place.starts_idle,
        "history": place.has_history,
        "clock": place.has_clock,
        "whole": place.has_stray or place.has_oom or not place.peak_bytes,
    }
