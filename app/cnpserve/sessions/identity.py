"""How a batch's write is recognised when it comes again, wherever it then stands in the batch."""

import hashlib
from typing import Any

from pydantic_core import to_json

from cnpserve.core.values import listed


def content_id(x: Any, y: Any, noise: Any) -> bytes:
    """A hash of points as they were sent, in which 1 and 1.0 are the same."""
    text = to_json([listed(x), listed(y), listed(noise)], serialize_unknown=True)
    return hashlib.sha256(text.replace(b".0,", b",").replace(b".0]", b"]")).digest()[:16]
