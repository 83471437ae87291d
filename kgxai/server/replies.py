"""What stands around every route: the guard, the safe headers, and errors as JSON with a cause."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kgxai.core.progress import log
from kgxai.errors import KgxaiError, NotFoundError, TeacherError, UsageError
from kgxai.server.access import Access, Refusal
from kgxai.server.service import NothingToStore
from kgxai.workflows.display.plain import to_json

MOST_BYTES = 16 * 1024
_TOO_LONG = f"is longer than {MOST_BYTES:,} bytes, which is this API's limit"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_STATUSES = {NotFoundError: 404, NothingToStore: 409, UsageError: 400, KgxaiError: 503}
_MOST_CAUSES = 3


def reply(result: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Give a result the very JSON that `--json` prints."""
    return Response(to_json(result), status, headers, "application/json")


def surround(app: FastAPI, access: Access) -> None:
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MOST_BYTES)  # for chunked bodies
    app.add_middleware(_Guard, access=access)
    for kind in (KgxaiError, OSError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _on_error)


class _Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if refusal := self._refusal(scope):
            asking = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else None
            app = reply({"error": refusal.cause}, refusal.status, asking)
        await app(scope, receive, send_safely)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers, path = Headers(scope=scope), scope["path"]
        public = path in ("/", "/theme.css", "/openapi.json") or path.startswith("/static/")
        if refusal := self._access.refusal(headers, private=not public):
            return refusal
        if len(path) + len(scope["query_string"]) > MOST_BYTES:
            return Refusal(414, f"the URL {_TOO_LONG}")
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return Refusal(413, f"the body {_TOO_LONG}")
        media = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and media != "application/json":
            return Refusal(415, "send the body as JSON, with `Content-Type: application/json`")
        return None


async def _on_error(request: Request, error: Exception) -> Response:
    headers = error.headers if isinstance(error, HTTPException) else None
    status, cause = _cause(request, error)
    return reply({"error": cause}, status, headers)


def _cause(request: Request, error: Exception) -> tuple[int, str]:
    match error:
        case TeacherError():  # whose words may hold paths or secrets
            log.error("%s", error)
            return 502, "the teacher's own code failed; the server's log says where"
        case KgxaiError():
            return next(s for kind, s in _STATUSES.items() if isinstance(error, kind)), str(error)
        case OSError():
            return (
                503,
                f"the workspace failed: {error.strerror}; check its permissions and the disk",
            )
        case RequestValidationError():
            return 422, "; ".join(map(_invalid, error.errors()[:_MOST_CAUSES]))
        case HTTPException(status_code=413):
            return 413, f"the body {_TOO_LONG}"
        case HTTPException(status_code=404 | 405):
            asked = f"{request.method} {request.scope['path']}"
            return error.status_code, f"there is no {asked}; /openapi.json lists the routes"
        case HTTPException():
            return error.status_code, f"{error.detail}: {error.__cause__}"
    return 500, f"kgxai failed with {type(error).__name__}; the server's log has the traceback"


def _invalid(problem: Mapping[str, Any]) -> str:
    if problem["type"] == "json_invalid":
        return f"the body is not JSON: {problem['ctx']['error']} at character {problem['loc'][1]}"
    where, *field = problem["loc"]
    return (
        f"`{field[0]}` in the {where}: {problem['msg']}"
        if field
        else f"the {where}: {problem['msg']}"
    )
