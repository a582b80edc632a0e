"""What is stored about a session when it is made, and never changes."""

from typing import Any

import orjson
from pydantic import BaseModel, ValidationError

from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.options import SessionOptions
from cnpserve.core.summary import FORMAT, unreadable


class Config(BaseModel):
    format: int = FORMAT
    encoder: str
    options: SessionOptions

    def to_bytes(self) -> bytes:
        stored: dict[str, Any] = self.model_dump(exclude_none=True)
        return orjson.dumps(stored)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Config":
        try:
            if (found := orjson.loads(data)["format"]) != FORMAT:
                raise unreadable(found)
            return cls.model_validate_json(data)
        except (orjson.JSONDecodeError, ValidationError, KeyError, TypeError):
            raise unreadable() from None

    def engine(self, catalog: Catalog) -> Engine:
        return Engine(catalog.compatible(self.options.model, self.encoder), self.options)
