"""Error messages pasted into a question. Their sizes identify the event; none of them is a threshold."""

import re

from memtrace_analysis.questions.english.sentence import Sentence
from memtrace_analysis.questions.english.sizes import to_bytes

_SIZE = r"(\d{1,18}(?:\.\d+)?) ?([kmgt]i?b|bytes)\b"
_OPENING = (
    r"dataloader worker \(pid|traceback \(most recent|\[rank ?\d+\]|\[[ew]\d* [\w:. ]*\]|[\w.]*(?:error|"
    r"exception):|(?:cuda|hip) out of"
)
_OUT_OF_MEMORY = re.compile(
    rf"out of memory[.:,]? +tried to allocate|tried to allocate {_SIZE} *[.(]|defaultcpuallocator|"
    r"error: +(?:cuda |hip )?out of memory|total capac\w+ of|total capacity[;)]|_status_alloc_failed|"
    r"failed to cuda (?:host )?[cm]alloc|cuda failure .{0,4}out of memory",
    re.IGNORECASE,
)
_DEATH = re.compile(
    r"(?:killed by|terminated with|received) signal:? \w+|signal \d+ \(sig\w+\)|exit ?code ?:? ?-?\d+|"
    r"childfailederror|oom[-_]kill event|killed process \d+",
    re.IGNORECASE,
)
_TIMEOUT = re.compile(r"watchdog caught collective|worknccl\(|timed out waiting \d+ ?ms", re.IGNORECASE)
# What such a message can end with. Whatever follows the last of these is the user's own question.
_CLOSING = re.compile(
    rf"{_SIZE}(?: (?:total capacity|already allocated|free|cached|allowed|is free|memory in use))?|"
    r"in total by pytorch|by pytorch but unallocated|allocated by pytorch|to avoid fragmentation|https?://\S+|"
    r"documentation for memory management|pytorch_\w*conf\S*|cuda_launch_blocking\S*|device-side assertions|"
    r"\b(?:gpu|device):? ?\d+|error code \d+ \([^)]*\)|when calling \S+|before timing out|operation to complete|"
    r"out of memory|shared memory limit|received by pid \d+|\(pid:? \d+\)(?: of binary: \S+)?",
    re.IGNORECASE,
)


def read(sentence: Sentence) -> None:
    text = sentence.text
    kinds = {"@pasted_oom": _OUT_OF_MEMORY, "@pasted_timeout": _TIMEOUT, "@pasted_death": _DEATH}
    found = [(marker, match) for marker, pattern in kinds.items() if (match := pattern.search(text))]
    if not found:
        return
    marker, heart = found[0]
    opening = re.search(_OPENING, text[: heart.end()], re.IGNORECASE)
    start = min(heart.start(), opening.start()) if opening else heart.start()
    end = max([heart.end(), *(match.end() for match in _CLOSING.finditer(text, heart.start()))])
    message = text[start:end]
    if marker == "@pasted_oom":
        _identify(sentence, message)
    sentence.notes.append("The pasted error message identifies the event. Its other figures are not filters.")
    sentence.text = f"{text[:start]} {marker} {text[end:]}"


def _identify(sentence: Sentence, message: str) -> None:
    if size := re.search(rf"allocate {_SIZE}", message, re.IGNORECASE):
        sentence.set("requested_bytes", to_bytes(size[1], size[2].lower()))
    if device := re.search(r"\bgpu:? ?(\d{1,4})\b(?!\.\d| ?[kmgt]i?b)", message, re.IGNORECASE):
        sentence.add("devices", [f"cuda:{int(device[1])}"])
    if rank := re.search(r"\[rank ?(\d{1,9})\]", message, re.IGNORECASE):
        sentence.add("ranks", [int(rank[1])])
