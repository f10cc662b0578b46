"""Devices, ranks, nodes and hosts, singly, in lists and ranges, by position, and negated."""

import re
from collections.abc import Callable
from typing import Any

from memtrace_analysis.questions.english.sentence import NEGATION, Sentence
from memtrace_analysis.questions.filters import LONGEST_RANGE

LAST = -1
_INDEX = r"\d{1,9}(?![\w.])"
_COUNTED = r"(?! (?:largest|biggest|top|heaviest|worst|rows|results|processes|contexts|times|x|%)(?!\w))"
_LINK = r"(?:, and|, or|-|to|through|thru|,|and|or|&|\+|/|vs|with|against|than)"
INDEXES = rf"(?P<indexes>{_INDEX}(?: (?:{_LINK} )?{_INDEX}{_COUNTED})*)"
_COMPARING = r"\b(?:compar\w+|diff\w*|contrast)\b"

_DEVICE = r"(?:gpu|cuda|device)"
_NODE = r"(?:node(?: rank)?|machine|host|server|box)"


def read(sentence: Sentence) -> None:
    sentence.mark(
        r"\b(?:dataloader(?: workers?| processes| subprocesses)?|(?:data )?loading workers?|child processes)\b", "@role"
    )
    sentence.mark(r"\b(?:non ?0|nonzero|non master|non main) ranks?\b", "not rank 0")
    sentence.mark(
        r"\b(?:master|main|root|chief) (?:rank|process|worker)\b|(?<=the )master\b(?! node| weights)", "rank 0"
    )
    sentence.mark(r"\b(?:master|main|head) node\b", "node 0")
    if sentence.has(r"\brank \d.* on (?:the gpu of rank \d|rank \d+ gpu\b(?! \d| memory))"):
        sentence.problems.append("Name the other rank's GPU by its number, such as cuda:0.")
    sentence.take(rf"\b(?P<noun>{_DEVICE}|rank|node)s? (?:!=|is not|other than) (?=\d)", lambda m: f"not {m['noun']}")
    sentence.take(
        rf"\b(?:all|every|each|any) (?:the )?(?P<noun>{_DEVICE}|rank|node)s? (?:except|but|besides|other than|"
        r"apart from)(?: for)? (?:(?=\d)|(?P<named>(?=the |(?P=noun) )))",
        lambda match: "not" if match["named"] is not None else f"not {match['noun']}",
    )
    sentence.take(rf"\bother ({_DEVICE}|rank|node)s than (?=\d)", lambda match: f"not {match[1]}")
    if sentence.has(r"\b(?:even|odd)(?: numbered)? (?:ranks|gpus|devices|nodes)\b|\bevery other (?:rank|gpu)"):
        sentence.problems.append("Even and odd ranks or devices cannot be selected as such. List them: ranks 0,2,4.")
    _indexed(sentence, "local_ranks", "local ?rank", int)
    _indexed(sentence, "nodes", _NODE, int)
    sentence.mark(r"\bprocess(?= \d{4})", "pid")
    if "pid" in sentence.text:
        sentence.take_negatable(rf"\bpids? {INDEXES}", "pids", lambda match: indexes(sentence, match))
    if aside := re.search(r"(?<!@role )\b(?:worker|process|replica) (\d{1,3})\b", sentence.text):
        sentence.notes.append(f"Read '{aside[0]}' as rank {aside[1]}.")
    _indexed(
        sentence, "ranks", r"(?:(?:global )?rank|(?<!@role )worker(?=s? \d)|process(?:e(?=s))?(?=s? \d)|replica)", int
    )
    _indexed(sentence, "devices", _DEVICE, lambda index: f"cuda:{index}")
    for name, pattern in (("devices", r"\$uuid_\w+"), ("hosts", r"\$host_\w+|(?<=host )\$name_\w+")):
        sentence.take_negatable(f"(?P<it>{pattern})", name, lambda match: [sentence.literal(match["it"])])
    if sentence.has("cpu|ram|host|system|main|node|machine|gpu|cuda"):
        _kinds_of_memory(sentence)


def indexes(sentence: Sentence, match: re.Match[str]) -> list[int]:
    """The numbers of "0, 2 and 4-7". In "compare rank 0 to 3" they are a pair and not a range."""
    is_pair = re.search(_COMPARING, match.string) and not re.search(r"s \d", match[0])
    found: list[int] = []
    previous = ""
    for token in match["indexes"].split():
        if token.isdigit():
            spans = previous in ("-", "through", "thru") or (previous == "to" and not is_pair)
            low, high = sorted((found[-1], int(token))) if spans else (int(token), int(token))
            if high - low >= LONGEST_RANGE:
                sentence.problems.append(f"The range {low}-{high} is too long.")
            else:
                found += range(low, high + 1)
        previous = token
    if re.search(r"\b(?:vs|against|than)\b", match["indexes"]):
        sentence.versus = True
    return list(dict.fromkeys(found))


def _indexed(sentence: Sentence, name: str, noun: str, value: Callable[[int], Any]) -> None:
    """The forms are matched in one pass, so that the sides of a comparison keep the order in which they were asked."""
    if not sentence.has(noun):
        return
    sentence.take(rf"\b({noun})s? (\d+) (-|through|thru) \1 (?=\d)", lambda m: f"{m[1]}s {m[2]} -")
    if not sentence.has(_COMPARING):
        sentence.take(rf"\b({noun})s? (\d+) to \1 (?=\d)", lambda m: f"{m[1]}s {m[2]} -")
    sentence.take(
        rf"\b({noun})s? (?:(?:above|over|after|greater than|higher than|>) (\d{{1,5}})|>= (\d{{1,5}})|"
        rf"(\d{{1,5}}) (?:and up|and above|or higher|and higher|onwards?|\+(?! \d)))(?![\w.])",
        lambda m: f"not {m[1]}s 0 - {last}" if (last := int(m[2] or int(m[3] or m[4]) - 1)) >= 0 else "",
    )
    sentence.take(
        rf"\b({noun})s? (?:(?:below|under|less than|lower than|<) ([1-9]\d{{0,4}})|(?:<=|up to) (\d{{1,5}}))(?![\w.])",
        lambda m: f"{m[1]}s 0 - {int(m[2]) - 1 if m[2] else m[3]}",
    )
    sentence.take(rf"\b({noun})s between (\d+) and (\d+)\b", lambda m: f"{m[1]}s {m[2]} - {m[3]}")

    def values(match: re.Match[str]) -> list[Any]:
        if match["indexes"]:
            found = indexes(sentence, match)
        elif match["count"]:
            count = int(match["count"])
            found = list(range(count) if match["end"] == "first" else range(-count, 0))
        else:
            places = re.findall(r"\d+|last|final", match["places"])
            found = [max(int(place) - 1, 0) if place.isdigit() else LAST for place in places]
            sentence.versus |= " vs " in match["places"]
        return [value(index) for index in found]

    place = r"(?:\d{1,6}th|last|final)"
    sentence.take_negatable(
        rf"\b(?:{noun}s? {INDEXES}|(?P<end>first|last) (?P<count>[1-9]\d{{0,3}}) {noun}s|"
        rf"(?P<places>{place}(?: (?:and|or|vs|to|,) (?:the )?{place})*) {noun}s?\b(?! \d))",
        name,
        values,
    )


def _kinds_of_memory(sentence: Sentence) -> None:
    """Whether "cpu" selects a device or asks about the host depends on the question, so these only leave markers."""
    host = r"(?:(?:cpu|host|system|main|node|machine) (?:ram|memory)|cpus?|ram|dram|(?<=on )(?:the )?host(?: side)?)"
    gpu = r"(?:gpus?|cuda)(?: memory)?"
    either = rf"\b(?:{host} (?:and|or|&|\+) (?:on )?(?:the )?{gpu}|{gpu} (?:and|or|&|\+) (?:on )?(?:the )?{host})\b"
    sentence.take(r"\b(?:host|node|machine) (?=(?:allocations?|tensors?|leaks?|side)\b)", lambda _: "cpu")
    sentence.mark(either, "@everywhere")
    sentence.take(rf"{NEGATION}\b{host}\b", lambda match: "@gpu_only" if match["negated"] else "@cpu")
    if sentence.has(r"@cpu|\b(?:tensors|allocations)\b"):
        sentence.take(rf"{NEGATION}\b{gpu}\b", lambda match: "@cpu" if match["negated"] else None)
