"""The /v1 routes. Each parses, calls once and returns. The busiest come first, to match sooner."""

from functools import partial

from fastapi import APIRouter, Response

from cnpserve.api import routing, schemas
from cnpserve.api.calls import Call
from cnpserve.api.replies import encoded, json_reply
from cnpserve.api.targets import Grid, as_request
from cnpserve.core.arrays import Floats
from cnpserve.core.engine import Engine
from cnpserve.core.families import card
from cnpserve.core.manifest import Card
from cnpserve.core.options import OptionChanges, SessionOptions
from cnpserve.core.requests import (
    BacktestRequest,
    PredictionRequest,
    SamplesRequest,
    Stretch,
    Targeted,
)
from cnpserve.core.state import State
from cnpserve.core.suggestions import SuggestionsRequest
from cnpserve.core.values import listed
from cnpserve.sessions import costs
from cnpserve.sessions.batch import Batch
from cnpserve.sessions.changes import Change, Points
from cnpserve.sessions.limits import Allowance
from cnpserve.stores.base import Address

router = APIRouter()
route = partial(routing.route, router)

_SESSION = "/v1/sessions/{id}"
_POINTS = {"x": list(range(10)), "y": [0.1, 0.8, 0.9, 0.2, -0.7, -1, -0.3, 0.7, 1, 0.4]}


async def _state(call: Call, id: str | None = None) -> State:
    """Of the session in the path, or of another of its owner's."""
    loader, at = call.sessions.loader, Address(call.owner, id) if id else call.address()
    call.held.callback(loader.reweigh, at)
    return (await loader.snapshot(at)).state


async def _write(call: Call, change: Change) -> Response:
    call.settings.require_at_most("max_points", change.size(), "points")
    return json_reply(encoded((await call.sessions.writer.apply(call.address(), change)).reply))


def _counted(request: Targeted, state: State) -> tuple[int, Floats | None]:
    """How many targets there are and, if they had to be made to count them, the targets."""
    if request.x is not None:
        return len(listed(request.x)), None
    x = request.targets(state)
    return len(x), x


async def _prediction(call: Call, request: PredictionRequest, state: State) -> Response:
    state = request.then(state)
    (count, x), levels = _counted(request, state), len(request.quantiles or ())
    (allowance := Allowance(call.settings)).take(count, levels)
    cost = costs.predicting(state, count, levels)
    if request.aggregate:
        targets = partial(request.targets, state)
        cost += await costs.aggregating(call.sessions.work, allowance, state, count, targets)
    return await call.answer(cost, partial(request.answer, state, x))


async def _described(call: Call, status: int = 200) -> Response:
    return json_reply(encoded(await call.sessions.describe(call.address())), status)


@route(
    f"POST {_SESSION}/context",
    schemas.Written,
    query=schemas.ContextQuery,
    body=Points,
    example=_POINTS,
    idempotent=True,
)
async def add_context(call: Call) -> Response:
    """Add points. The cost does not depend on how many came before."""
    query, points = call.query(schemas.ContextQuery), await call.body(Points)
    flags = query.score, query.allow_leap, query.replace
    return await _write(call, Change("add", call.key(), points, *flags))


@route(
    f"POST {_SESSION}/predictions",
    schemas.Prediction,
    body=PredictionRequest,
    example={"x": [2.5, 5], "interval": 0.9},
)
async def predict(call: Call) -> Response:
    """The distribution of a new observation at each x, or at each step `ahead`."""
    request = await call.body(PredictionRequest)
    return await _prediction(call, request, await _state(call))


@route(f"GET {_SESSION}/predictions", schemas.Prediction, query=schemas.PredictionQuery)
async def predict_from_query(call: Call) -> Response:
    """The same for targets in the query, or for a grid."""
    query, state = call.query(schemas.PredictionQuery), await _state(call)
    request = as_request(query, state.engine)
    if not query.grid:
        return await _prediction(call, request, state)
    state = request.then(state)
    grid, levels = Grid(query.grid, state.engine), len(query.quantiles)
    (allowance := Allowance(call.settings)).take(grid.size, levels, "max_grid")
    cost = costs.predicting(state, grid.size, levels)
    if request.aggregate:
        targets = partial(grid.points, state.engine)
        cost += await costs.aggregating(call.sessions.work, allowance, state, grid.size, targets)
    return await call.answer(cost, partial(grid.answer, state, request))


@route(
    f"POST {_SESSION}/retractions",
    schemas.Written,
    body=Points,
    example={"x": [4], "y": [-0.7]},
    idempotent=True,
)
async def retract(call: Call) -> Response:
    """Take back points that were sent earlier."""
    return await _write(call, Change("retract", call.key(), await call.body(Points)))


@route(
    f"POST {_SESSION}/samples",
    schemas.Samples,
    body=SamplesRequest,
    example={"x": [0.5, 1.5, 2.5], "count": 3, "seed": 0},
)
async def sample(call: Call) -> Response:
    """Joint draws of new observations at all of x."""
    request = await call.body(SamplesRequest)
    call.settings.require_at_most("max_samples", request.count, "samples")
    count, x = _counted(request, state := await _state(call))
    call.settings.require_at_most("max_targets", count, "targets")
    call.settings.require_at_most("max_sample_values", request.count * count, "values to draw")
    cost = state.family.cost(targets=count, draws=request.count)
    return await call.answer(cost, partial(request.answer, state, x))


@route(
    f"POST {_SESSION}/backtests",
    schemas.Backtest,
    body=BacktestRequest,
    example={"ahead": 1, "count": 2},
)
async def backtest(call: Call) -> Response:
    """Forecast from past moments, each as `as_of` would, and compare with what came."""
    request, state = await call.body(BacktestRequest), await _state(call)
    planned = await call.sessions.work.run(costs.reading(state), request.planned, state)
    call.settings.require_at_most("max_targets", planned.targets, "targets")
    cost = costs.backtesting(state, len(planned.moments), planned.targets)
    return await call.answer(cost, partial(request.answer, planned))


@route(
    f"POST {_SESSION}/suggestions",
    schemas.Suggestions,
    body=SuggestionsRequest,
    example={"count": 2},
)
async def suggest(call: Call) -> Response:
    """Where to measure next."""
    request = await call.body(SuggestionsRequest)
    candidates = 0 if request.candidates is None else len(listed(request.candidates))
    call.settings.require_at_most("max_suggestions", request.count, "suggestions to make")
    call.settings.require_at_most("max_targets", candidates, "targets")
    state = await _state(call)
    others = {id: await _state(call, id) for id in request.sessions(state.engine)}
    picks = request.count + len(listed(request.pending or []))
    cost = costs.suggesting(state, candidates, picks) * (1 + len(others))
    return await call.answer(cost, partial(request.answer, state, others))


@route(
    "POST /v1/batch",
    schemas.BatchResults,
    body=schemas.BatchRequest,
    example={"operations": [{"session": "example", "context": {"x": [10], "y": [0]}, "x": [11]}]},
    idempotent=True,
)
async def batch(call: Call) -> Response:
    """Make, write to and ask many sessions. Each operation stands or falls alone."""
    operations = (await call.body(schemas.BatchRequest)).operations
    results = await Batch(call.sessions, call.owner, call.key()).run(operations)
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
    at = await call.sessions.create(call.owner, await call.body(SessionOptions), call.key())
    reply = json_reply(encoded(await call.sessions.describe(at)), 201)
    reply.headers["Location"] = call.settings.root_path + _SESSION.format(id=at.id)
    return reply


@route(
    f"PUT {_SESSION}", schemas.Session, status=201, body=SessionOptions, example={"model": "curve"}
)
async def ensure_session(call: Call) -> Response:
    """Make a session under your own id, unless it exists. It is never reset."""
    options = await call.body(SessionOptions)
    _, new = await call.sessions.ensure(call.address(creating=True), options)
    return await _described(call, 201 if new else 200)


@route(
    f"PATCH {_SESSION}", schemas.Session, body=OptionChanges, example={"tags": {"site": "north"}}
)
async def update_session(call: Call) -> Response:
    """Change options without touching the points. Those left out stay; null restores a default."""
    await call.sessions.update(call.address(), await call.body(OptionChanges))
    return await _described(call)


@route(f"GET {_SESSION}", schemas.Session)
async def describe_session(call: Call) -> Response:
    """A session's options, size and extent."""
    return await _described(call)


@route(f"GET {_SESSION}/context", schemas.Stretch, query=schemas.StretchQuery)
async def read_context(call: Call) -> Response:
    """What a curve holds from one x to another."""
    query, state = call.query(schemas.StretchQuery), await _state(call)
    answer = partial(Stretch(query.start, query.end).answer, state)
    return await call.answer(costs.reading(state), answer)


@route(f"DELETE {_SESSION}/context", schemas.Session, query=schemas.StretchQuery, idempotent=True)
async def clear_context(call: Call) -> Response:
    """Remove a stretch of a curve or, given neither end, all points. The session stays."""
    query = call.query(schemas.StretchQuery)
    change = Change("clear", call.key())
    if query.model_fields_set:
        change = Change("delete", call.key(), stretch=Stretch(query.start, query.end))
    written = (await call.sessions.writer.apply(call.address(), change)).reply
    return json_reply(encoded({**await call.sessions.describe(call.address()), **written}))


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
    request = await call.body(schemas.StatelessRequest)
    points = request.context
    call.settings.require_at_most("max_points", points.size(), "points")
    call.settings.require_at_most("max_targets", len(listed(request.x)), "targets")
    engine = Engine(model, request.options()).fitting(points.x or request.x)

    def state() -> State:
        context = engine.context(points.x, points.y, points.columns(), "context.")
        return request.then(State.of(engine, context))

    cost = engine.family.cost(points=points.size())
    return await _prediction(call, request.question(), await call.sessions.work.run(cost, state))
