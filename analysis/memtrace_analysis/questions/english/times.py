"""When: steps, epochs, windows of time, and the peak, the end or the failure."""

import re
from decimal import Decimal

from memtrace_analysis.questions.english.hardware import INDEXES, LAST, indexes
from memtrace_analysis.questions.english.sentence import Sentence

_N = r"(\d{1,15})(?![\w.])"
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600, "hou": 3600}
_UNIT = r"(ms|milliseconds?|s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?)\b"
_AMOUNT = r"(\d{1,9}(?:\.\d+)?)"
_DURATION = rf"(?:{_AMOUNT} |an? |(few) )?{_UNIT}"
_FAILURE = r"(?:oom(?: error)?|crash\w*|fail\w*|die[ds]|dying|death|killed|error|blew up)"
SURVIVING = (
    r"\b(?:still (?:alive|allocated|held|around|there|live|resident|in (?:memory|use)|on|\w+ing)|"
    r"surviv\w+|left ?over|remain\w*|linger\w*|never (?:\w+ )?freed|not (?:\w+ )?freed|stuck around)\b"
)


def read(sentence: Sentence) -> None:
    # Compiling a pattern costs far more than running it, so each reader is called only if it could find something.
    for sign, reader in (
        ("epoch", _epochs),
        (r"\b(?:ms|s|h|hrs?|(?:milli)?sec\w*|min\w*|hours?)\b", _times),
        ("step|start|beginning", _births),
        ("step", _steps),
        (
            r"\b(?:at|during|in|when|before|until|as|by|after|up to|prior|around|now|currently|moment|time|exit)\b|"
            r"on (?!cuda \d|gpu|rank)",
            _instants,
        ),
    ):
        if sentence.has(sign):
            reader(sentence)


def expand_thousands(sentence: Sentence) -> None:
    """Turn "step 1.2k" into digits, before it can be taken for a size."""

    def expand(match: re.Match[str]) -> str | None:
        scale = 1000 if match[2] == "k" else 1_000_000
        is_step = re.search(r"\bsteps? (?:[\d.]+ (?:[km] )?(?:and|to|-|vs|,) )?$", match.string[: match.start()])
        is_count = re.match(r" steps?\b", match.string[match.end() :])
        return str(int(Decimal(match[1]) * scale)) if is_step or is_count else None

    sentence.take(r"(?<![\w.])(\d{1,9}(?:\.\d+)?) ([km])\b", expand)


def _epochs(sentence: Sentence) -> None:
    """Epochs are not recorded, but a job can mark them as regions. They are never steps."""
    sentence.take(r"\b(\d+)th epoch\b", lambda match: f"epoch {match[1]}")
    sentence.take_negatable(
        rf"\bepochs? {INDEXES}", "region", lambda match: [f"epoch {n}" for n in indexes(sentence, match)[:100]]
    )
    sentence.take_negatable(r"\b(?:last|final) epoch\b", "region", lambda _: ["last epoch"])


def _seconds(amount: str | None, few: str | None, unit: str) -> float:
    seconds = float(amount or (5 if few else 1)) * _SECONDS[unit if unit in _SECONDS else unit[:3].rstrip("s")]
    return int(seconds) if seconds.is_integer() else seconds


def _times(sentence: Sentence) -> None:
    def window(**ends: float) -> str:
        for name, seconds in ends.items():
            sentence.set(f"{name}_seconds", seconds)
        return "@window"

    sentence.take(
        rf"\b(?:between|from) (?:t )?{_AMOUNT}(?: {_UNIT})? (?:and|to|-) (?:t )?{_AMOUNT} {_UNIT}",
        lambda m: window(since=_seconds(m[1], None, m[2] or m[4]), until=_seconds(m[3], None, m[4])),
    )
    sentence.take(rf"\b(?:last|final|past) {_DURATION}", lambda m: window(since=-_seconds(*m.groups())))
    sentence.take(
        rf"\b{_DURATION}(?= before| leading| prior)",
        lambda m: window(since=-_seconds(*m.groups())) if m[1] or m[2] else None,
    )
    sentence.take(rf"\b(?:after|since|from) (?:the first )?{_DURATION}", lambda m: window(since=_seconds(*m.groups())))
    sentence.take(
        rf"\b(?:first|initial|before|until|up to|within) {_DURATION}", lambda m: window(until=_seconds(*m.groups()))
    )
    sentence.take(
        rf"\b(?:at|around) (?:t )?{_AMOUNT} {_UNIT}(?: in\b(?! [@\w]))?",
        lambda m: window(since=_seconds(m[1], None, m[2]), until=_seconds(m[1], None, m[2])),
    )


def _births(sentence: Sentence) -> None:
    """In "still alive from step 3" the step is when the blocks were made, and not when to look."""

    def born(match: re.Match[str]) -> str:
        step = max(int(match["place"]) - 1, 0) if match["place"] else int(match["step"] or 0)
        if match["word"] != "before":
            sentence.set("born_min_step", step + (match["word"] == "after"))
        if match["word"] != "after":
            sentence.set("born_max_step", max(step - (match["word"] == "before"), 0))
        return "@born"

    step = (
        r"(?:the )?(?:very )?(?:(?P<place>\d{1,9})th step|step (?P<step>\d{1,15})(?![\w.]| (?:-|to|and|on))|"
        r"start\b|beginning)"
    )
    if sentence.has(rf"{SURVIVING}|\b(?:alive|live|born)\b") and not sentence.has(r"\b(?:grow|leak|increas|climb)"):
        sentence.take(rf"\b(?:allocated|made|created|born) (?P<word>in|during|at|on|before|after) {step}", born)
        sentence.take(rf"\b(?P<word>from|since) {step}", born)


def _steps(sentence: Sentence) -> None:
    def span(**ends: int) -> str:
        for name, step in ends.items():
            sentence.set(f"{name}_step", step)
        return "@step_range"

    sentence.take(
        r"\b(\d{1,9})th (and|vs|to|or) (?:the )?(?=(?:\d+th|last|final) steps?)", lambda m: f"{m[1]}th step {m[2]}"
    )
    sentence.take(r"\b(?:the )?(?:very )?(\d{1,9})th steps?\b(?! \d)", lambda m: f"step {max(int(m[1]) - 1, 0)}")
    skipping = r"(?:after|skip\w*|ignor\w+|exclud\w+|except|without|past|beyond|not in)(?: the)?"
    sentence.take(rf"\b{skipping} (?:first )?{_N} (?:warm ?up )?steps\b", lambda m: span(min=int(m[1])))
    sentence.take(rf"\b{skipping} step 0\b(?! [-\d])", lambda _: span(min=1))
    sentence.take(rf"\b(?:first|initial) {_N} steps\b", lambda m: span(max=max(int(m[1]) - 1, 0)))
    sentence.take(rf"\b(?:last|final|past) {_N} steps\b", lambda m: span(min=-int(m[1])))
    sentence.take(
        rf"\b(?:between steps? {_N} and|(?:from )?steps? {_N} (?:-|to|through|thru|until)|steps (?:between|"
        rf"from) {_N} (?:and|to))"
        rf" (?:step )?{_N}",
        lambda m: span(**dict(zip(("min", "max"), sorted(int(n) for n in m.groups() if n), strict=True))),
    )
    sentence.take(
        rf"\b(?:(?:after|past|beyond) step|steps? (?:>|after|above|over)) {_N}", lambda m: span(min=int(m[1]) + 1)
    )
    sentence.take(
        rf"\b(?:(?:since|starting (?:at|from|with)) step|steps? (?:>=|from)) {_N}|"
        rf"\b(?:from )?step {_N} (?:onwards?|on$|on(?= ,)|and (?:later|after|up|beyond)|\+)",
        lambda m: span(min=int(m[1] or m[2])),
    )
    if sentence.mark(r"\b(?:before|prior to) step 0\b", "@after"):
        sentence.set("after", "setup")
    sentence.take(
        rf"\b(?:(?:before|prior to) step|steps? (?:<|before|below|under)) {_N}",
        lambda m: span(max=max(int(m[1]) - 1, 0)),
    )
    sentence.take(rf"\b(?:(?:until|till|up to|through) step|steps? (?:<=|up to)) {_N}", lambda m: span(max=int(m[1])))
    if sentence.has(r"\b(?:grow|leak|increas|climb|timeline|plot|over time)"):
        sentence.take(rf"\bfrom step {_N}", lambda m: span(min=int(m[1])))
    sentence.take_negatable(
        rf"\b(?:steps? {INDEXES}|(?:last|final|latest) step\b)",
        "steps",
        lambda match: indexes(sentence, match) if match["indexes"] else [LAST],
    )


def _instants(sentence: Sentence) -> None:
    things = "job|run|process|script|program|model|gpu|allocation|memory"
    subject = rf"(?:it|we|i|(?:the|my) (?:{things})|memory|usage|training|things|@ranks|@devices)"
    moment = r"(?:the |its |their |my |our )?(?:(?:time|moment|point) of (?:the )?)?"
    patterns = {
        "peak": rf"\b(?:at|during|in) {moment}(?:memory )?(?:peak|highest point|highest|maximum|max|worst|fullest)\b|"
        rf"\bwhen {subject} (?:\w+ )?(?:peak\w*|highest|fullest)\b",
        "failure": r"\b(?:at|during|on|(?:right |just )?before|(?:leading )?up to|prior to|until|"
        rf"around) {moment}(?:1th |first |cuda )?{_FAILURE}\b|"
        rf"\b(?:when|before|until|as|(?:at )?the (?:time|moment)) {subject} (?:ran |went |got |hit |was |"
        rf"the )*{_FAILURE}\b",
        "end": rf"\b(?:at|by|before) {moment}(?:very )?(?:end|exit|shutdown|finish)\b(?! of (?:each|every|"
        r"@step|(?:the |a )?(?:forward|backward|optimizer)))(?: of (?:the )?(?:run|job|training|trace))?|"
        rf"\b(?:when|after) {subject} (?:finish|end|exit)\w*|"
        r"\bafter training(?: (?:finish|end|complet)\w*| is (?:done|over))?\b|"
        r"\bright now\b|\bcurrently\b|"
        r"\bon exit\b|\bat the moment\b|\bnow$",
    }
    for instant, pattern in patterns.items():
        if sentence.mark(pattern, f"@at_{instant}"):
            sentence.set("at", instant)
