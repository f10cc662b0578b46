"""/api/v1: listing, uploading and removing runs."""

from pathlib import Path
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request, Response
from starlette.requests import ClientDisconnect

from memtrace_analysis.web.service import documents
from memtrace_analysis.web.service.common import RunId, Runs, apart, json_response
from memtrace_analysis.web.service.drops import too_large
from memtrace_analysis.web.service.problems import Refused

router = APIRouter(tags=["runs"])
_RAW_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


@router.get("/runs", response_model=documents.RunList)
def list_runs(library: Runs) -> Response:
    """Uploads, and then recorded runs, each newest first."""
    runs, notes = library.runs()
    return json_response({"runs": runs, "notes": notes})


@router.post("/runs", status_code=201, response_model=documents.Run, openapi_extra={"requestBody": _RAW_BODY})
async def upload_run(
    request: Request, library: Runs, name: Annotated[str, Query(description="The file's name.")] = "upload"
) -> Response:
    """Add a bundle, a PyTorch snapshot or a profiler trace. The body is the file itself."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise Refused(415, "Send the file itself as the body, not a form. With curl: --data-binary @FILE")
    with library.upload(name) as path:
        await _receive(request, path, library.settings.max_upload_bytes)
        return json_response(await apart(request, lambda: library.add(path, uploaded=True)), 201)


@router.delete("/runs/{run}", status_code=204)
def remove_upload(run: RunId, library: Runs) -> None:
    """Forget an upload and delete the service's copy of it."""
    library.remove(run)


async def _receive(request: Request, path: Path, limit: int) -> None:
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large(limit)
    size = 0
    try:
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in request.stream():
                if (size := size + len(chunk)) > limit:
                    raise too_large(limit)
                await file.write(chunk)
    except ClientDisconnect:
        raise Refused(400, "The upload was cut short. Send it again.") from None
