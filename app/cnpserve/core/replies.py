"""The fields of the core's replies, with NumPy arrays in place of lists of numbers."""

from typing import Any, NotRequired, TypedDict

import numpy as np

from cnpserve.core.arrays import Floats, Mask


class Notice(TypedDict):
    code: str
    message: str


def notice(code: str, message: str) -> Notice:
    return {"code": code, "message": message}


def as_sent(array: Floats) -> Floats:
    """Without the last axis where values are single numbers."""
    return np.ascontiguousarray(array[..., 0] if array.shape[-1] == 1 else array)


class ModelVersion(TypedDict):
    name: str
    version: str


class PredictionReply(TypedDict):
    count: int
    revision: int
    model: ModelVersion
    warnings: list[Notice]
    x: NotRequired[Floats | list[str]]
    aggregate: NotRequired[str]
    mean: NotRequired[Floats]
    variance: NotRequired[Floats]
    lower: NotRequired[Floats]
    upper: NotRequired[Floats]
    quantiles: NotRequired[Floats]
    above: NotRequired[Floats]
    labels: NotRequired[list[str]]
    probabilities: NotRequired[Floats]
    label: NotRequired[list[str]]


class BacktestReply(TypedDict):
    mae: float
    baseline_mae: float
    bias: float | None
    coverage: float
    rows: list[dict[str, float | str]]
    revision: int
    model: ModelVersion
    warnings: list[Notice]


class SamplesReply(TypedDict):
    samples: Floats
    warnings: list[Notice]
    x: NotRequired[Floats | list[str]]


class SuggestionsReply(TypedDict):
    x: Floats | list[Any]
    warnings: list[Notice]


class ImportanceReply(TypedDict):
    inputs: list[str]
    shares: Floats
    warnings: list[Notice]


class WrittenReply(TypedDict):
    count: int
    revision: int
    warnings: list[Notice]
    z: NotRequired[Floats | list[None]]
    deleted: NotRequired[int]


class StretchReply(TypedDict):
    x: Floats | list[str]
    y: Floats
    count: list[int]
    drivers: NotRequired[dict[str, Floats]]
    strays: NotRequired[list[int]]


class StateReply(TypedDict):
    model_version: str
    count: int
    revision: int
    state_bytes: int
    extent: list[list[float]] | None


def targets_warning(code: str, which: Mask, text: str) -> Notice:
    where = f"{which.sum():,} of {len(which):,} targets, the first at index {which.argmax()},"
    return notice(code, f"{where} {text}")
