"""The routes, and the server."""

import asyncio
import gc
import json
import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, responses
from fastapi.exceptions import RequestValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from threadpoolctl import threadpool_limits

from recsys_pipeline.errors import UserError
from recsys_pipeline.serving.experiment_service import ExperimentService
from recsys_pipeline.serving.messages import Request, Response
from recsys_pipeline.serving.page import api_page
from recsys_pipeline.serving.service import Service

MAX_BODY_BYTES = 1_000_000
GRACE_SECONDS = 3  # for open requests, once the server is told to stop


def build_app(service: Service | ExperimentService) -> FastAPI:
    app = FastAPI(
        title="recsys-pipeline", summary="Lists from one fitted variant.", version="1", redoc_url=None, docs_url=None
    )
    app.add_middleware(BodyLimit)

    @app.exception_handler(RequestValidationError)
    async def refuse(request: Any, error: RequestValidationError) -> responses.Response:
        """The default echoes the input, which may be large or no JSON at all."""
        problems = [{key: problem[key] for key in ("loc", "msg", "type")} for problem in error.errors()[:10]]
        return responses.Response(json.dumps({"detail": problems}), 422, media_type="application/json")

    @app.get("/health")
    async def health() -> dict[str, str]:
        """The variant, and the fold that it was fitted for: `latest` is the whole log."""
        return {"status": "ok", "variant": service.variant, "fold": service.fold}

    # Not in a thread: a model answers one request at a time, and takes milliseconds.
    @app.post("/recommend", response_model_exclude_unset=True)
    async def recommend(request: Request) -> Response:
        """A list for a user, for a session's events, or for both."""
        return service.answer(request)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> responses.HTMLResponse:
        return responses.HTMLResponse(api_page(app.openapi(), service.variant, service.example))

    return app


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            try:
                message = await receive()
            except asyncio.CancelledError:  # the client has stalled, and the server is stopping
                return {"type": "http.disconnect"}
            if (size := size + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(413, f"The body is larger than {MAX_BODY_BYTES:,} bytes. Send fewer events.")
            return message

        await self._app(scope, counted, send)


def serve(service: Service | ExperimentService, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Port 0 takes any that is free. `on_ready` gets the address."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"cannot listen on {host}:{port} ({error.strerror}). Pass another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    timeouts: dict[str, Any] = {"timeout_keep_alive": 60, "timeout_graceful_shutdown": GRACE_SECONDS}
    server = uvicorn.Server(uvicorn.Config(build_app(service), log_level="warning", **timeouts))
    gc.freeze()  # a full collection over the loaded model would stall a request
    on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    with threadpool_limits(1):
        server.run([listener])
