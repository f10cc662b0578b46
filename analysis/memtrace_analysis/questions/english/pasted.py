"""Error messages pasted into a question. Their sizes identify the event; none of them is a threshold."""

import re

_SIZE = r"\d{1,18}(?:\.\d{1,9})? ?(?:[kmgt]i?b|bytes)\b"
_OPENING = (
    r"dataloader worker \(pid|traceback \(most recent|\[rank ?\d+\]|\[[ew]\d{0,9} [\w:. ]{0,80}\]|[\w.]{0,80}(?:error|"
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
_DETAILS = {
    "requested_bytes": rf"allocate ({_SIZE})",
    "devices": r"\bgpu:? ?(\d{1,4})\b(?!\.\d| ?[kmgt]i?b)",
    "ranks": r"\[rank ?(\d{1,9})\]",
}


def find(text: str) -> tuple[str, dict[str, str], str]:
    """The text before the error message, what the message says, and the text after it."""
    kinds = {"oom": _OUT_OF_MEMORY, "timeout": _TIMEOUT, "death": _DEATH}
    found = [(kind, match) for kind, pattern in kinds.items() if (match := pattern.search(text))]
    if not found:
        return text, {}, ""
    kind, core = found[0]
    opening = re.search(_OPENING, text[: core.end()], re.IGNORECASE)
    start = min(core.start(), opening.start()) if opening else core.start()
    end = max([core.end(), *(match.end() for match in _CLOSING.finditer(text, core.start()))])
    facts = {"pasted": kind}
    for key, pattern in _DETAILS.items():
        if kind == "oom" and (detail := re.search(pattern, text[start:end], re.IGNORECASE)):
            facts[key] = detail[1]
    return text[:start], facts, text[end:]
