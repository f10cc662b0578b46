"""Files that were dropped on a page together. Each is opened or refused by name, and a job's ranks make one run."""

from __future__ import annotations

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

import anyio
from fastapi import APIRouter, Query, Request, Response
from pydantic import NonNegativeInt
from starlette.requests import ClientDisconnect

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.importers import content
from memtrace_analysis.importers.limits import Refusal
from memtrace_analysis.text import units
from memtrace_analysis.web.service.common import Runs, apart, json_response
from memtrace_analysis.web.service.library import Library, safe_name
from memtrace_analysis.web.service.problems import Refused

router = APIRouter(include_in_schema=False)


@router.post("/uploads")
async def receive(
    request: Request,
    names: Annotated[list[str], Query(alias="name")],
    sizes: Annotated[list[NonNegativeInt], Query(alias="size")],
    library: Runs,
) -> Response:
    """The body has the files' contents, end to end."""
    settings, problems = library.settings, []
    most = settings.max_upload_bytes
    if sum(sizes) > most * settings.max_uploads:
        raise too_large(most, "These files take too much together.")
    with tempfile.TemporaryDirectory(prefix="memtrace-drop-") as staging:
        body, received = _Body(request.stream()), []
        for number, (name, size) in enumerate(zip(names, sizes, strict=False)):
            if size > most:
                problems.append(str(too_large(most, f"{safe_name(name)} takes {units.format_size(size)}.")))
                await body.copy(size, None)
                continue
            received.append(Path(staging, str(number), safe_name(name)))
            received[-1].parent.mkdir()
            await body.copy(size, received[-1])
        runs = await apart(request, lambda: _open_all(library, received, problems))
    return json_response({"runs": runs, "problems": problems})


def too_large(limit: int, lead: str = "") -> Refused:
    return Refused(
        413, f"{lead} An upload may take at most {units.format_size(limit)}. --max-upload raises that.".strip()
    )


class _Body:
    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks, self._held = chunks, b""

    async def copy(self, size: int, path: Path | None) -> None:
        async with contextlib.AsyncExitStack() as opened:
            sink = await opened.enter_async_context(await anyio.open_file(path, "wb")) if path else None
            while size:
                try:
                    chunk = self._held or await anext(self._chunks)
                except (ClientDisconnect, StopAsyncIteration):
                    raise Refused(400, "The upload was cut short. Send it again.") from None
                part, self._held = chunk[:size], chunk[size:]
                size -= len(part)
                if sink:
                    await sink.write(part)


def _open_all(library: Library, files: list[Path], problems: list[str]) -> list[dict[str, Any]]:
    by_format = defaultdict(list)
    for file in files:
        by_format[_format_of(file) or file].append(file)
    runs: list[dict[str, Any]] = []
    for alike in by_format.values():
        joined = _join(library, alike)
        if joined is None:
            opened = {file: run for file in alike if (run := _open_one(library, file, problems))}
            joined = _join(library, list(opened), replacing=list(opened.values())) if len(opened) < len(alike) else None
            runs += [] if joined else opened.values()
        runs += [joined] if joined else []
    return runs


def _format_of(file: Path) -> str | None:
    with contextlib.suppress(Refusal, OSError):  # opening it will say why
        return content.format_of(file)
    return None


def _open_one(library: Library, file: Path, problems: list[str]) -> dict[str, Any] | None:
    try:
        with library.upload(file.name) as path:
            path.hardlink_to(file)
            return library.add(path, uploaded=True)
    except MemtraceError as error:
        problems.append(str(error) if file.name in str(error) else f"{file.name} was not added. {error}")
        return None


def _join(library: Library, files: list[Path], replacing: list[dict[str, Any]] | None = None) -> dict[str, Any] | None:
    """None unless the files are sound, and say by their contents or their names that they are the ranks of one job."""
    if len(files) < 2 or len({file.name for file in files}) < len(files):
        return None
    try:
        with library.upload(f"{min(file.name for file in files)}+{len(files) - 1}") as directory:
            directory.mkdir()
            for file in files:
                (directory / file.name).hardlink_to(file)
            run = library.add(directory, uploaded=True, needs_ranks=True)
    except MemtraceError:
        return None
    for single in replacing or ():
        library.remove(single["id"])
    return run
