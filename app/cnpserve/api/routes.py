"""The /v1 routes. Each parses, calls once and returns. The busiest come first, to match sooner."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Response

from cnpserve.api import routing, schemas
from cnpserve.api.calls import Call, encoded, json_reply
from cnpserve.api.targets import predict_query, target_count
from cnpserve.core.engine import Engine
from cnpserve.core.families import card
from cnpserve.core.manifest import Card
from cnpserve.core.options import SessionOptions
from cnpserve.core.replies import PredictionReply
from cnpserve.core.requests import PredictionRequest, SamplesRequest, SuggestionsRequest
from cnpserve.core.state import State
from cnpserve.core.values import listed
from cnpserve.sessions.batch import Context, run_batch
from cnpserve.sessions.work import large_context, large_prediction
from cnpserve.sessions.writer import Change

router = APIRouter()
route = partial(routing.route, router)

_SESSION = "/v1/sessions/{id}"
_POINTS = {"x": [0, 1, 2, 3, 4], "y": [0.1, 0.8, 0.9, 0.2, -0.7]}


def _points(call: Call, context: Context) -> int:
    count = max(len(listed(context.x)), len(listed(context.y)))
    call.require_at_most("max_points", count, "points")
    return count


def _targets(call: Call, x: Any) -> int:
    call.require_at_most("max_targets", count := len(listed(x)), "targets")
    return count


async def _state(call: Call) -> State:
    return (await call.sessions.loader.snapshot(call.address())).state


async def _answer(call: Call, large: bool, answer: Callable[[], object]) -> Response:
    return json_reply(await call.sessions.work.run(large, lambda: encoded(answer())))


@route(
    f"POST {_SESSION}/context",
    schemas.Written,
    query=schemas.ContextQuery,
    body=Context,
    example=_POINTS,
    idempotent=True,
)
async def add_context(call: Call) -> Response:
    """Add points. The cost does not depend on how many came before."""
    query, body = call.query(schemas.ContextQuery), await call.body(Context)
    _points(call, body)
    change = Change(
        "add", body.x, body.y, call.key(), query.score, query.allow_leap, noise=body.noise
    )
    return json_reply(encoded(await call.sessions.writer.apply(call.address(), change)))


@route(
    f"POST {_SESSION}/predictions",
    schemas.Prediction,
    body=PredictionRequest,
    example={"x": [2.5, 5], "interval": 0.9},
)
async def predict(call: Call) -> Response:
    """The mean and variance of a new observation at each x."""
    body = await call.body(PredictionRequest)
    count, state = _targets(call, body.x), await _state(call)
    large = large_prediction(state.engine, count)
    return await _answer(call, large, partial(body.answer, state))


@route(f"GET {_SESSION}/predictions", schemas.Prediction, query=schemas.PredictionQuery)
async def predict_from_query(call: Call) -> Response:
    """The same for targets in the query, or for a grid."""
    query = call.query(schemas.PredictionQuery)
    count, state = target_count(call, query), await _state(call)
    return await _answer(
        call, large_prediction(state.engine, count), partial(predict_query, state, query)
    )


@route(
    f"POST {_SESSION}/retractions",
    schemas.Written,
    body=Context,
    example={"x": [4], "y": [-0.7]},
    idempotent=True,
)
async def retract(call: Call) -> Response:
    """Take back points that were sent earlier."""
    _points(call, body := await call.body(Context))
    change = Change("retract", body.x, body.y, call.key(), noise=body.noise)
    return json_reply(encoded(await call.sessions.writer.apply(call.address(), change)))


@route(
    f"POST {_SESSION}/samples",
    schemas.Samples,
    body=SamplesRequest,
    example={"x": [0.5, 1.5, 2.5], "count": 3, "seed": 0},
)
async def sample(call: Call) -> Response:
    """Joint draws of new observations at all of x."""
    body = await call.body(SamplesRequest)
    call.require_at_most("max_samples", body.count, "samples")
    call.require_at_most("max_sample_values", body.count * _targets(call, body.x), "values to draw")
    state = await _state(call)
    return await _answer(call, True, partial(body.answer, state))


@route(
    f"POST {_SESSION}/suggestions",
    schemas.Suggestions,
    body=SuggestionsRequest,
    example={"count": 2},
)
async def suggest(call: Call) -> Response:
    """Where to measure next."""
    body = await call.body(SuggestionsRequest)
    call.require_at_most("max_suggestions", body.count, "suggestions to make")
    _targets(call, body.candidates)
    state = await _state(call)
    return await _answer(call, True, partial(body.answer, state))


@route(
    "POST /v1/batch",
    schemas.BatchResults,
    body=schemas.BatchRequest,
    example={"operations": [{"session": "example", "context": {"x": [5], "y": [-1]}, "x": [6]}]},
    idempotent=True,
)
async def batch(call: Call) -> Response:
    """Write to many sessions and predict from them. Each operation stands or falls alone."""
    operations = (await call.body(schemas.BatchRequest)).operations
    call.require_at_most("max_batch", len(operations), "operations")
    objects = [operation for operation in operations if isinstance(operation, dict)]
    contexts = [each["context"] for each in objects if isinstance(each.get("context"), dict)]
    call.require_at_most(
        "max_points", sum(len(listed(each.get("x"))) for each in contexts), "points"
    )
    call.require_at_most(
        "max_targets", sum(len(listed(each.get("x", []))) for each in objects), "targets"
    )
    results = await run_batch(call.sessions, call.owner, operations, call.key())
    return json_reply(encoded({"results": results}))


@route(
    "POST /v1/sessions",
    schemas.Session,
    status=201,
    body=SessionOptions,
    example={"model": "curve", "ttl_seconds": 3600},
    idempotent=True,
)
async def create_session(call: Call) -> Response:
    """Make a session under a new id."""
    session = await call.sessions.create(call.owner, await call.body(SessionOptions), call.key())
    reply = json_reply(encoded(session), 201)
    reply.headers["Location"] = _SESSION.format(id=session["id"])
    return reply


@route(
    f"PUT {_SESSION}", schemas.Session, status=201, body=SessionOptions, example={"model": "curve"}
)
async def ensure_session(call: Call) -> Response:
    """Make a session under your own id, unless it exists. It is never reset."""
    options = await call.body(SessionOptions)
    session, new = await call.sessions.ensure(call.address(creating=True), options)
    return json_reply(encoded(session), 201 if new else 200)


@route("GET /v1/sessions", schemas.SessionPage, query=schemas.PageQuery)
async def list_sessions(call: Call) -> Response:
    """Your sessions, in order of id."""
    query = call.query(schemas.PageQuery)
    return json_reply(encoded(await call.sessions.page(call.owner, query.cursor, query.limit)))


@route(f"GET {_SESSION}", schemas.Session)
async def describe_session(call: Call) -> Response:
    """A session's options and size."""
    return json_reply(encoded(await call.sessions.describe(call.address())))


@route(f"DELETE {_SESSION}/context", schemas.Session, idempotent=True)
async def clear_context(call: Call) -> Response:
    """Forget all points, and keep the session."""
    written = await call.sessions.writer.apply(call.address(), Change("clear", key=call.key()))
    session = await call.sessions.describe(call.address())
    return json_reply(
        encoded(session | {"count": written["count"], "revision": written["revision"]})
    )


@route(f"DELETE {_SESSION}", None, status=204)
async def delete_session(call: Call) -> Response:
    """Delete a session."""
    await call.sessions.delete(call.address())
    return Response(status_code=204)


@route("GET /v1/models", schemas.Cards)
async def list_models(call: Call) -> Response:
    """The newest version of each model."""
    cards = [card(model.manifest).model_dump() for model in call.sessions.catalog.latest()]
    return json_reply(encoded({"models": cards}))


@route("GET /v1/models/{name}", Card)
async def describe_model(call: Call) -> Response:
    """One model, by `name` or `name@version`."""
    model = call.sessions.catalog.find(call.request.path_params["name"])
    return json_reply(encoded(card(model.manifest).model_dump()))


@route(
    "POST /v1/models/{name}/predictions",
    schemas.Prediction,
    body=schemas.StatelessRequest,
    example={"context": _POINTS, "x": [2.5]},
)
async def predict_stateless(call: Call) -> Response:
    """Predict from the context in the request. Nothing is stored."""
    model = call.sessions.catalog.find(call.request.path_params["name"])
    body = await call.body(schemas.StatelessRequest)
    engine = Engine(model, body).fitting(body.context.x)
    points, targets = _points(call, body.context), _targets(call, body.x)

    def answer() -> PredictionReply:
        context = engine.context(body.context.x, body.context.y, body.context.noise, "context.")
        return body.answer(State(engine, engine.family.encode(context)))

    return await _answer(
        call, large_context(engine, points) or large_prediction(engine, targets), answer
    )
