"""Watched sessions in Prometheus's text format.

It is written here and not by prometheus_client, so that a session's labels are made once for all
its series: a scrape may hold a hundred thousand of them.
"""

import re
from collections import Counter
from typing import Any

from cnpserve.core.status import ALARMS, STATES, Assessment
from cnpserve.sessions.fleet import Listed, Unreadable

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
UNREADABLE = "unreadable"
_HELP = {
    "cnp_session_state": "1 for the state that a watched session is in.",
    "cnp_session_alarm": "1 while that state is an alarm, and otherwise 0.",
    "cnp_session_score": "The evidence for an alarm, which starts above 1.",
    "cnp_session_last_reading_timestamp_seconds": "The x of the latest reading.",
    "cnp_session_value": "The y of the latest reading.",
    "cnp_session_expected": "What that should have been: the mean, and the ends of a 90% interval.",
    "cnp_session_model": "1 for the model and the version that answer for a watched session.",
    "cnp_watched_sessions": "How many watched sessions are in each state.",
    "cnp_listing_complete": "0 while sessions are left out because a part of the store is down.",
}
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_]")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def _labels(session: Listed) -> str:
    """A tag is the label `tag_NAME`, so none can pass for `id`, `state` or Prometheus's own."""
    labels = {"id": session.id}
    for tag, value in sorted(session.options.tags.items() if session.options else ()):
        name = "tag_" + _NOT_IN_NAMES.sub("_", tag)
        # One label standing twice would make Prometheus drop the whole scrape.
        while name in labels:
            name += "_"
        labels[name] = value.translate(_ESCAPES)
    return ",".join(f'{name}="{value}"' for name, value in labels.items())


class Exposition:
    def __init__(self, now: Any) -> None:
        self._now = now
        self._samples: dict[str, list[str]] = {name: [] for name in _HELP}
        self._counts = Counter(dict.fromkeys([*STATES, UNREADABLE], 0))

    def _sample(self, name: str, labels: str, value: float) -> None:
        self._samples[name].append(f"{name}{{{labels}}} {value}\n")

    def _assessed(self, labels: str, found: Assessment) -> None:
        self._sample("cnp_session_score", labels, round(found.score, 4))
        if found.last:
            self._sample("cnp_session_last_reading_timestamp_seconds", labels, found.last[0])
            self._sample("cnp_session_value", labels, found.last[1])
        if found.expected:
            for bound, value in zip(("mean", "lower", "upper"), found.expected, strict=True):
                self._sample("cnp_session_expected", f'{labels},bound="{bound}"', value)

    def add(self, sessions: list[Listed]) -> None:
        for session in sessions:
            labels, state = _labels(session), UNREADABLE
            if not isinstance(session, Unreadable):
                found = session.assessment(self._now)
                state = found.state
                self._assessed(labels, found)
                card = session.engine.manifest
                model = f'model="{card.name}",version="{card.version}"'
                self._sample("cnp_session_model", f"{labels},{model}", 1)
            self._sample("cnp_session_state", f'{labels},state="{state}"', 1)
            self._sample("cnp_session_alarm", labels, int(state in (*ALARMS, UNREADABLE)))
            self._counts[state] += 1

    def finished(self, complete: bool) -> bytes:
        self._sample("cnp_listing_complete", "", int(complete))
        for state, count in self._counts.items():
            self._sample("cnp_watched_sessions", f'state="{state}"', count)
        return "".join(
            f"# HELP {name} {_HELP[name]}\n# TYPE {name} gauge\n" + "".join(samples)
            for name, samples in self._samples.items()
        ).encode()
