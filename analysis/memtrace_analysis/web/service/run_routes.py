"""/api/v1: listing, uploading and removing runs."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request, Response
from pydantic import NonNegativeInt
from starlette.requests import ClientDisconnect

from memtrace_analysis.text.units import format_size
from memtrace_analysis.web.service import schemas, uploads
from memtrace_analysis.web.service.errors import Refused
from memtrace_analysis.web.service.routing import RunId, Store, json_response, slow

router = APIRouter(tags=["runs"])
_RAW_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}
_INCOMPLETE = "The upload is incomplete. Send it again."


@router.get("/runs", response_model=schemas.RunList)
def list_runs(store: Store) -> Response:
    """Uploads, and then recorded runs, each newest first."""
    runs, notes = store.runs()
    return json_response({"runs": runs, "notes": notes})


@router.post("/runs", status_code=201, response_model=schemas.Run, openapi_extra={"requestBody": _RAW_BODY})
async def upload_run(
    request: Request, store: Store, name: Annotated[str, Query(description="The file's name.")] = "upload"
) -> Response:
    """Add a bundle, a PyTorch snapshot or a profiler trace. The body is the file itself."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise Refused(415, "Send the file itself as the body, not a form. With curl: --data-binary @FILE")
    limit = store.settings.max_upload_bytes
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    with tempfile.TemporaryDirectory(prefix="memtrace-receiving-") as directory:
        body, file = _Body(request), Path(directory, uploads.safe_name(name))
        if await body.save(file, limit + 1) > limit:
            raise _too_large(limit)
        return json_response(await slow(uploads.add_run)(store, [file]), 201)


@router.post("/uploads", include_in_schema=False)
async def upload_files(
    request: Request,
    store: Store,
    names: Annotated[list[str], Query(alias="name")],
    sizes: Annotated[list[NonNegativeInt], Query(alias="size")],
) -> Response:
    """Add the files that were dropped on a page together. The body has their contents, one after another."""
    body, limit, files, problems = _Body(request), store.settings.max_upload_bytes, [], []
    if sum(sizes) > limit * store.settings.max_uploads:
        raise Refused(413, f"Together, these files are too large. {_too_large(limit)}")
    with tempfile.TemporaryDirectory(prefix="memtrace-receiving-") as directory:
        for name, size in zip(map(uploads.safe_name, names), sizes, strict=False):
            if size > limit:
                problems.append(f"{name} takes {format_size(size)}. {_too_large(limit)}")
                file = Path(os.devnull)
            else:
                file = Path(tempfile.mkdtemp(dir=directory), name)
                files.append(file)
            if await body.save(file, size) < size:
                raise Refused(400, _INCOMPLETE)
        runs = await slow(uploads.add_runs)(store, files, problems)
    return json_response({"runs": runs, "problems": problems})


@router.delete("/runs/{run}", status_code=204)
def remove_upload(run_id: RunId, store: Store) -> None:
    """Forget an upload and delete the service's copy of it."""
    store.remove(run_id)


class _Body:
    def __init__(self, request: Request) -> None:
        self._chunks, self._unread = request.stream(), b""

    async def save(self, path: Path, size: int) -> int:
        """Write the next `size` bytes to `path`, or as many as there are. Returns how many were written."""
        written = 0
        try:
            async with await anyio.open_file(path, "wb") as file:
                while written < size and (chunk := self._unread or await anext(self._chunks, b"")):
                    self._unread = chunk[size - written :]
                    written += await file.write(chunk[: size - written])
        except ClientDisconnect:
            raise Refused(400, _INCOMPLETE) from None
        return written


def _too_large(limit: int) -> Refused:
    return Refused(413, f"An upload may take at most {format_size(limit)}. --max-upload raises that limit.")
