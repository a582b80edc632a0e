"""Tell the operator why a store fails, without a line for every request that it fails."""

import logging
import time

_QUIET_SECONDS = 10
_log = logging.getLogger("cnpserve.store")


class OutageLog:
    def __init__(self, store: str) -> None:
        self._store = store
        self._logged: dict[str, float] = {}

    def note(self, cause: str) -> None:
        """Log a cause, unless it was logged in the last few seconds."""
        now = time.monotonic()
        self._logged = {c: at for c, at in self._logged.items() if now - at < _QUIET_SECONDS}
        if cause not in self._logged:
            self._logged[cause] = now
            _log.warning("%s failed: %s", self._store, cause)
