"""Bearer keys, and the owner that each stands for."""

import hashlib
import hmac

from cnpserve.errors import UnauthorizedError
from cnpserve.settings import owners_and_keys


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


class Keys:
    def __init__(self, text: str) -> None:
        self._known = [(owner, _digest(key)) for owner, key in owners_and_keys(text)]

    def owner(self, authorization: str) -> str:
        """Every key is compared, as a digest, so the time taken says nothing about any of them."""
        if not self._known:
            return "default"
        scheme, _, key = authorization.partition(" ")
        given = _digest(key.strip())
        owners = [owner for owner, known in self._known if hmac.compare_digest(given, known)]
        # InfluxDB's clients say `Token`.
        if scheme.lower() not in ("bearer", "token") or not owners:
            raise UnauthorizedError("Send a valid API key, as `Authorization: Bearer KEY`.")
        return owners[0]
