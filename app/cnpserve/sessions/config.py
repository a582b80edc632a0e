"""What is stored about a session besides its points."""

import orjson
from pydantic import BaseModel, ValidationError

from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.options import OptionChanges, SessionOptions
from cnpserve.core.summary import FORMAT, unreadable
from cnpserve.errors import ConflictError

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

    def can_move(self, reference: str, catalog: Catalog) -> bool:
        """Whether a model reads this session's sums, and takes them to mean what they do."""
        if reference == self.options.model:
            return True
        now = catalog.compatible(self.options.model, self.encoder)[0].manifest
        try:
            then = catalog.compatible(reference, self.encoder)[0].manifest
        except ConflictError:
            return False
        # Sums that have been upgraded cannot go back to the version that made them.
        reads = now.encoder in (then.encoder, *then.upgrades)
        return reads and (now.options, now.log_offset) == (then.options, then.log_offset)

    def changed(self, changes: OptionChanges, catalog: Catalog) -> "Config":
        options = changes.applied(self.options)
        if not self.can_move(options.model, catalog):
            catalog.find(options.model)  # A model that does not exist is refused as such.
            raise ConflictError(
                f"{options.model!r} cannot read the state that {self.options.model!r} has made, "
                "so nothing was changed. Make a new session, and send the points again.",
                "model_incompatible",
            )
        return self.with_options(options)
