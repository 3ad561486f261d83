"""This module defines the routes of `reprieve serve`. It needs the extra `server`."""

import asyncio
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from pydantic import TypeAdapter
from pydantic.json_schema import models_json_schema

from reprieve.service.extender.answers import Extender
from reprieve.service.intake import HEALTH, Middleware, RequestLimit, body_of, response_of, while_connected
from reprieve.service.limits import Limits
from reprieve.service.questions import QUESTIONS
from reprieve.service.replies import Fault, RefusalError, parsed
from reprieve.service.workers import WorkerPool
from reprieve_models.extender import PreemptionCall

_SCHEMAS = "#/components/schemas/{model}"
_MOST_EXTENDER_CALLS = 8
"""The most calls from kube-scheduler that may be in progress at once."""
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Fault, "description": meaning}
    for status, meaning in {
        400: "The body is not JSON",
        401: "The token is missing or wrong",
        408: "The body came too slowly",
        413: "The body, the time limit or the work is beyond the server's limit",
        422: "A field cannot be used",
        429: "Too many requests are waiting",
        503: "The worker died",
    }.items()
}


def create_app(
    pool: WorkerPool,
    limits: Limits,
    token: str | None,
    extender: Extender | None,
    registry: CollectorRegistry,
) -> FastAPI:
    # FastAPI's two documentation pages would load their scripts from other people's servers.
    app = FastAPI(title="reprieve", version=version("reprieve"), docs_url=None, redoc_url=None)
    in_progress = RequestLimit(limits.workers + limits.queue)
    waiting = Gauge("reprieve_requests_in_progress", "Uploading, waiting or at work", registry=registry)
    waiting.set_function(lambda: in_progress.taken)

    @app.exception_handler(RefusalError)
    async def refuse(_: Request, refusal: RefusalError) -> Response:
        return response_of(refusal.reply)

    @app.get(HEALTH, operation_id="health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", operation_id="metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    for name in QUESTIONS:
        _add_question(app, name, pool, in_progress, limits)
    if extender:
        _add_extender(app, extender, limits)
    _describe(app, token is not None)
    app.add_middleware(Middleware, token, set(app.openapi()["paths"]), registry)
    return app


def _add_question(
    app: FastAPI, name: str, pool: WorkerPool, in_progress: RequestLimit, limits: Limits
) -> None:
    """Add one route. Its body goes to a worker unparsed, as parsing here would hold up the health check."""
    question = QUESTIONS[name]
    content = {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=question.__name__)}}}

    @app.post(
        f"/v1/{name}",
        operation_id=name,
        summary=question.__doc__,
        response_model=question.answer,
        responses=_REFUSALS,
        openapi_extra={"requestBody": {"required": True, "content": content}},
    )
    async def ask(request: Request) -> Response:
        with in_progress.one():
            body = await body_of(request, limits)
            return response_of(await while_connected(request, pool.reply_to(name, body)))


def _add_extender(app: FastAPI, extender: Extender, limits: Limits) -> None:
    """Add kube-scheduler's route. It has a limit of its own, so a full queue does not turn it away."""
    in_progress, adapter = RequestLimit(_MOST_EXTENDER_CALLS), TypeAdapter(PreemptionCall)

    @app.post(
        "/extender/preempt",
        operation_id="preempt",
        summary="kube-scheduler's preemption extender.",
        responses=_REFUSALS,
        openapi_extra={"requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}}},
    )
    async def preempt(request: Request) -> Response:
        with in_progress.one():
            call = await asyncio.to_thread(parsed, adapter, await body_of(request, limits))
            return JSONResponse(await extender.answer(call))


def _describe(app: FastAPI, has_token: bool) -> None:
    """Add what FastAPI cannot see to its OpenAPI document, which it builds once and keeps."""
    document = app.openapi()
    _, bodies = models_json_schema(
        [(each, "validation") for each in QUESTIONS.values()], ref_template=_SCHEMAS
    )
    document["components"]["schemas"] = bodies["$defs"] | document["components"]["schemas"]
    if has_token:
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        document["paths"][HEALTH]["get"]["security"] = []
