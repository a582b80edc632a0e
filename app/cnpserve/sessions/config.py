"""What is stored about a session besides its points."""

import orjson
from pydantic import BaseModel, ValidationError

from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.options import SessionOptions
from cnpserve.core.summary import FORMAT, unreadable

_FORMAT_OF = {
    **dict.fromkeys(["model", "window", "transform", "coordinates", "ttl_seconds", "source"], 1),
    **dict.fromkeys(["y_min", "y_max", "timezone", "periods", "inputs", "tags", "watch"], 2),
}
"""Later options need the newest format, so that a release that lacks one refuses the session."""


class Config(BaseModel):
    encoder: str
    options: SessionOptions
    columns: dict[str, list[str]] = {}
    """In a file, the names that frames gave to `x` and `y`. Earlier releases pass over them."""

    def to_bytes(self) -> bytes:
        options = {"model": self.options.model} | self.options.model_dump(exclude_defaults=True)
        version = max(_FORMAT_OF.get(name, FORMAT) for name in options)
        if isinstance(self.options.inputs, list):
            version = FORMAT
        stored = {"format": version, "encoder": self.encoder, "options": options}
        return orjson.dumps(stored | ({"columns": self.columns} if self.columns else {}))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Config":
        try:
            if (found := orjson.loads(data)["format"]) not in range(1, FORMAT + 1):
                raise unreadable(found)
            return cls.model_validate_json(data)
        except (orjson.JSONDecodeError, ValidationError, KeyError, TypeError):
            raise unreadable() from None

    def with_options(self, options: SessionOptions) -> "Config":
        return Config(encoder=self.encoder, options=options)

    def engine(self, catalog: Catalog) -> Engine:
        model, earlier = catalog.compatible(self.options.model, self.encoder)
        return Engine(model, self.options, earlier)
