"""What a model says about itself, in the manifest.json beside its graphs."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

FORMAT = 2
"""The newest format of a model's folder."""
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"


class Space(BaseModel):
    """The form of a model's x or y."""

    kind: Literal["coordinates", "pixels", "drawings", "values", "intensities", "labels"]
    size: int = Field(
        description="Numbers in one value, or the most where sessions say by `inputs`; for "
        "drawings, pixels along a side."
    )
    range: list[tuple[float, float]] | None = Field(
        None,
        description="What the model was trained on, by axis; null if it takes any units. "
        "For a model trained on log y, that of y is in those terms.",
    )
    names: list[str] | None = None


class Limits(BaseModel):
    cells: int | None = Field(None, description="Cells in a session's grid.")
    trained_points: int | None = Field(None, description="The largest context in training.")
    labels: int | None = Field(None, description="Labels in a session.")


class Description(BaseModel):
    name: str = Field(pattern=NAME_PATTERN)
    version: str = Field(pattern=r"^[1-9][0-9]*$")
    description: str
    inputs: Space
    outputs: Space
    limits: Limits
    training_data: str
    licence: str = "No third-party data went into these weights."
    quality: dict[str, float] = Field({}, description="Measured by `cnp evaluate`.")


class Card(Description):
    capabilities: list[str] = Field(description="The routes and options that the model supports.")


class Manifest(Description):
    format: int = 1
    family: str
    """The feature code that the graphs need, by its name in `families`. A released name's code
    never changes its results; other features take another name."""
    encoder: str
    """Versions with the same value here can read each other's sessions."""
    upgrades: list[str] = []
    """The encoders of earlier versions whose sessions this one takes over."""
    options: dict[str, Any] = {}
    """Session options that the model brings with it, such as the transform of its training."""
    log_offset: float = 0
    """With the log transform, the model sees log(y + log_offset)."""
    network: dict[str, Any]
    """The class and arguments from which training builds the network again."""
    training: dict[str, Any]

    @model_validator(mode="after")
    def _mark_format(self) -> Self:
        """A release that knows only format 1 would pass over the options, and answer wrongly."""
        if self.options:
            self.format = max(self.format, 2)
        return self

    def write(self, folder: Path) -> None:
        partial = folder / "manifest.partial"
        partial.write_text(self.model_dump_json(indent=1) + "\n", "utf-8")
        partial.replace(folder / "manifest.json")
