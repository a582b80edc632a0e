"""What to send for each of a client's own methods."""

import uuid
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from cnpserve.client.requests import (
    Plan,
    Request,
    joined,
    key_of_part,
    parts,
    repeatable,
    require_finite,
    require_present,
    with_key,
)
from cnpserve.core.manifest import Card
from cnpserve.driver_times import require_times_of_targets
from cnpserve.errors import CnpError, InvalidError, NotFoundError, UnavailableError, error_for
from cnpserve.frames import Seen, is_named_frame
from cnpserve.plain import plain, plain_drivers, plain_list, plain_options
from cnpserve.results import Prediction, SessionInfo, Written, built

_OPERATIONS_AT_ONCE = 1000
_QUANTILES_AT_ONCE = 1_000_000
_PER_TARGET = ("mean", "variance", "lower", "upper", "quantiles", "above", "probabilities", "label")


def session_path(id: str) -> str:
    return f"/v1/sessions/{quote(id, safe='')}"


def fields(**options: Any) -> dict[str, Any]:
    """Those that were given, as JSON has them. What is left out, an older service need not know."""
    given = {name: value for name, value in options.items() if value is not False}
    return require_finite(plain_options(**given))


def models() -> Plan[list[Card]]:
    reply = yield Request("GET", "/v1/models")
    return [Card.model_validate(card) for card in reply["models"]]


def model(name: str) -> Plan[Card]:
    return Card.model_validate((yield Request("GET", f"/v1/models/{quote(name, safe='')}")))


def create(id: str | None, options: dict[str, Any], key: str | None) -> Plan[SessionInfo]:
    body = require_finite(plain_options(**options))
    if id is not None:
        return built(SessionInfo, (yield Request("PUT", session_path(id), body)))
    with repeatable(key) as key:
        return built(SessionInfo, (yield Request("POST", "/v1/sessions", body, key=key)))


def load(snapshot: bytes, id: str | None) -> Plan[SessionInfo]:
    path = f"{session_path(uuid.uuid4().hex if id is None else id)}/snapshot"
    return built(SessionInfo, (yield Request("PUT", path, snapshot)))


def info(id: str) -> Plan[SessionInfo]:
    return built(SessionInfo, (yield Request("GET", session_path(id))))


def sessions(
    tags: Mapping[str, str] | None, state: str | None, now: Any, model: str | None
) -> Plan[list[SessionInfo]]:
    wanted = fields(tag=[f"{name}:{value}" for name, value in (tags or {}).items()])
    wanted |= fields(state=state, now=now, model=model, limit=1000)
    found, cursor = [], ""
    while cursor is not None:
        page = yield Request("GET", "/v1/sessions", query=wanted | {"cursor": cursor})
        found += [built(SessionInfo, each) for each in page["sessions"] if "problem" not in each]
        for warning in page.get("warnings", []):
            warnings.warn(f"{warning['code']}: {warning['message']}", stacklevel=1)
        cursor = page["next_cursor"]
    return found


def predict(
    path: str, x: Any, size: int, body: dict[str, Any], timezone: str | None
) -> Plan[Prediction]:
    """`body` is all but the targets. Without x, it has `ahead`."""
    levels, targets, replies = body.get("quantiles", []), [], []
    if x is None:
        replies.append((yield Request("POST", f"{path}/predictions", body)))
    else:
        require_present(targets := plain_list(x), "x")
        if levels and isinstance(levels, list):
            size = min(size, _QUANTILES_AT_ONCE // len(levels) + 1)
        # A driver at one target bears on the others, so parts would each get another answer.
        whole = "aggregate" in body or "as_of" in body or isinstance(body.get("drivers"), dict)
        for part in [slice(None)] if whole else parts(targets, size):
            asked = body | {"x": targets[part]}
            replies.append((yield Request("POST", f"{path}/predictions", asked)))
    reply = joined(replies, _PER_TARGET)
    return built(Prediction, reply, x=targets, levels=levels, timezone=timezone)


def predict_stateless(
    name: str, points: tuple[Any, Any], x: Any, size: int, options: dict[str, Any]
) -> Plan[Prediction]:
    options = dict(options)
    names = drivers if isinstance(drivers := options.get("drivers"), list | tuple) else None
    known = plain_drivers(options.pop("context_drivers", None), names)
    if not names:
        options["drivers"] = plain_drivers(drivers, list(known or ()))
    seen = Seen().knowing(options.get("inputs"))
    context = {"x": plain_list(seen.arranged(points[0])), "y": plain_list(points[1])}
    context |= fields(noise=options.pop("noise", None), drivers=known)
    body = fields(**options)
    body["context"] = context
    path, timezone = f"/v1/models/{quote(name, safe='')}", body.get("timezone")
    seen.note(*points)
    found = yield from predict(path, seen.arranged(x), size, body, timezone)
    require_times_of_targets(drivers, found.x, found.timezone)
    return seen.answered(found, x, lacks_zone=not timezone)


def _arranged(operation: Mapping[str, Any], seen: Seen) -> dict[str, Any]:
    """With the columns of its frames in the order of the first that the batch gives its session,
    and its drivers by name."""
    found = dict(operation)
    if isinstance(context := found.get("context"), Mapping):
        found["context"] = {role: seen.arranged(values, role) for role, values in context.items()}
        if "drivers" in context:
            found["context"]["drivers"] = plain_drivers(context["drivers"])
        seen.note(context.get("x"), context.get("y"))
    drivers = plain_drivers(found.get("drivers"))
    return found | {"x": seen.arranged(found.get("x")), "drivers": drivers}


def _operation(given: Mapping[str, Any]) -> dict[str, Any]:
    sent = require_finite(plain_options(**given))
    if "x" in sent:
        sent["x"] = plain_list(sent["x"])
    for name in sent.keys() & {"context", "create"}:
        if not isinstance(sent[name], Mapping):
            raise InvalidError(f"An operation's {name} must be a dict, as in a request's body.")
    if "context" in sent:
        sent["context"] = {name: plain(values) for name, values in sent["context"].items()}
        require_finite({"noise": sent["context"].get("noise")})
    if "create" in sent:
        sent["create"] = require_finite(plain_options(**sent["create"]))
    return sent


def _result(
    operation: dict[str, Any], result: dict[str, Any], key: str
) -> Written | Prediction | CnpError:
    if "code" in result:
        error = error_for(result["status"], result["detail"], result["code"])
        return with_key(error, key) if isinstance(error, UnavailableError) else error
    if "model" not in result:
        return built(Written, result)
    levels, timezone = operation.get("quantiles", []), operation.get("create", {}).get("timezone")
    return built(Prediction, result, x=operation.get("x"), levels=levels, timezone=timezone)


def _seen_inputs(operations: list[Mapping[str, Any]]) -> Plan[defaultdict[str, Seen]]:
    """By session, the names of its inputs. Where a frame needs them, the service is asked."""
    seen = defaultdict[str, Seen](Seen)
    for each in operations:
        id, create, context = str(each.get("session")), each.get("create"), each.get("context")
        places = [each.get("x"), context.get("x") if isinstance(context, Mapping) else None]
        if isinstance(create, Mapping) and "source" not in create:
            seen[id].knowing(create.get("inputs"))
        elif id not in seen and any(map(is_named_frame, places)):
            holder = str(create["source"]) if isinstance(create, Mapping) else id
            with suppress(NotFoundError):
                seen[id].knowing((yield from info(holder)).inputs)
    return seen


def batch(
    operations: Iterable[Mapping[str, Any]], key: str | None
) -> Plan[list[Written | Prediction | CnpError]]:
    operations = list(operations)
    seen = yield from _seen_inputs(operations)
    given = [_arranged(each, seen[str(each.get("session"))]) for each in operations]
    sent = list(map(_operation, given))
    results: list[Written | Prediction | CnpError] = []
    earlier: set[str] = set()
    with repeatable(key) as key:
        for part in parts(sent, _OPERATIONS_AT_ONCE):
            # Parts share the key, so that a write is recognised in whichever it comes again. Only
            # one that writes to a session of an earlier part needs a key of its own.
            writes = {str(each.get("session")) for each in sent[part] if "context" in each}
            part_key = key if earlier.isdisjoint(writes) else key_of_part(key, part)
            earlier |= writes
            reply = yield Request("POST", "/v1/batch", {"operations": sent[part]}, key=part_key)
            pairs = zip(sent[part], reply["results"], strict=True)
            results += [_result(operation, result, key) for operation, result in pairs]
    return [
        seen[str(each.get("session"))].answered(result, each["x"], lacks_zone=False)
        if isinstance(result, Prediction)
        else result
        for each, result in zip(given, results, strict=True)
    ]


def is_up(path: str) -> Plan[bool]:
    try:
        yield Request("GET", path)
    except CnpError:
        return False
    return True


def metrics() -> Plan[str]:
    return bytes((yield Request("GET", "/metrics", wants="text/plain"))).decode()
