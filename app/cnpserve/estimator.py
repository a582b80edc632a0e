"""A session as a scikit-learn regressor. Only this module needs scikit-learn."""

import copy
import warnings
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from cnpserve import features
from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.options import MOST_INPUTS
from cnpserve.core.values import numbers, require_one_each
from cnpserve.local import Session
from cnpserve.plain import plain

_RESAMPLED = 0.25
"""A table in which this share of the rows are copies was resampled, and not measured again."""
_LIGHT = 0.1
"""Rows under this share of the usual weight have no say in how much noise there is."""
_FEWEST_HEAVY = 10


class _Rows(NamedTuple):
    x: Floats
    y: Floats
    noise: Floats
    """NaN where it is to be fitted."""
    weights: Floats

    def part(self, rows: Any) -> "_Rows":
        return _Rows(*(column[rows] for column in self))

    def without_copies(self) -> "_Rows":
        """With weights in place of copies, which would pass for repeats that have no noise."""
        if not np.isnan(self.noise).all():
            return self
        table = np.column_stack([self.x, self.y])
        _, first, which = np.unique(table, return_index=True, return_inverse=True, axis=0)
        resampled = len(first) <= (1 - _RESAMPLED) * len(table)
        if not resampled or len(np.unique(self.x, axis=0)) < len(first):
            return self
        weights = np.bincount(which.ravel(), self.weights).astype(float)
        return self.part(first)._replace(weights=weights)

    def heavy(self) -> "_Rows":
        ordered = np.sort(self.weights)
        usual = ordered[ordered.cumsum().searchsorted(ordered.sum() / 2)]
        return self.part(self.weights >= min(_LIGHT * usual, ordered[-_FEWEST_HEAVY:][0]))


def _weights(given: Any, count: int) -> Floats:
    if given is None:
        return np.ones(count)
    found: Floats = check_array(given, ensure_2d=False, dtype=np.float64, copy=True)
    if found.shape != (count,) or found.min() < 0:
        raise ValueError(f"sample_weight must hold {count} numbers, and none below zero.")
    if not found.any():
        raise ValueError("Every sample_weight is zero. Give at least one row some weight.")
    return found


class CNPRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts a mean and a spread from up to eight features, with nothing to tune or scale.

    `noise` is the standard deviation of every y, 0 for exact data, or None to have it fitted.
    `model`, `coordinates`, `y_min` and `y_max` are those of `Session`, and `y_transform` is its
    `transform`. A session's warnings are raised as `UserWarning`.

    A column of text or of categories is a choice. A row's `sample_weight` divides the variance of
    its noise.

    After fitting, `session_` is the `Session`, for quantiles, samples and suggestions, and
    `inputs_` lists the columns that it was given. Of more than eight, those are the eight most
    related to y. Later rows may change that, the choices or what a weight is worth, so in those
    cases `partial_fit` keeps the rows.
    """

    session_: Session
    inputs_: Ints
    _choices: dict[int, list[str]]
    # A model that an earlier release pickled has none of these.
    _kept: _Rows | None = None
    _labels: features.Labels | None = None
    _unweighted: Session | None = None
    """Fitted to the heavy rows as if they were alike, to tell how much noise they have."""

    def __init__(
        self,
        model: str = "surface",
        *,
        noise: float | None = None,
        y_transform: Literal["log"] | None = None,
        coordinates: Literal["lonlat"] | None = None,
        y_min: float | None = None,
        y_max: float | None = None,
    ) -> None:
        self.model = model
        self.noise = noise
        self.y_transform = y_transform
        self.coordinates = coordinates
        self.y_min = y_min
        self.y_max = y_max

    def fit(self, X: Any, y: Any, noise: Any = None, sample_weight: Any = None) -> Self:
        """`noise` gives each row its own standard deviation."""
        if self.__sklearn_is_fitted__():
            del self.session_
        return self.partial_fit(X, y, noise, sample_weight)

    def partial_fit(self, X: Any, y: Any, noise: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far, in any order.

        If any rows are to have a `sample_weight`, the first must have one too.
        """
        if first := not self.__sklearn_is_fitted__():
            self._kept = self._unweighted = None
            self._labels = {index: {} for index in features.text_columns(X)}
        rows = self._rows(X, y, self.noise if noise is None else noise, sample_weight, first)
        if self._kept is not None:
            self._fit_all(_Rows(*map(np.concatenate, zip(self._kept, rows, strict=True))))
        elif first:
            self._fit_all(rows)
            is_plain = len(self.inputs_) == rows.x.shape[1] and self._unweighted is None
            if is_plain and not self._labels and sample_weight is None:
                self._kept = None
        elif sample_weight is not None and np.isnan(rows.noise).any():
            raise ValueError(
                "The earlier rows had no sample_weight, and were not kept. Give one from the "
                "first rows on, or give `noise`."
            )
        else:
            self._observe(self.session_, rows, rows.noise / np.sqrt(rows.weights))
        return self

    def _rows(self, X: Any, y: Any, noise: Any, sample_weight: Any, first: bool) -> _Rows:
        if self._labels:
            validate_data(self, X, reset=first, skip_check_array=True)
            x, y = check_X_y(features.numbered(X, self._labels), y, dtype=float, y_numeric=True)
        else:
            x, y = validate_data(self, X, y, reset=first, dtype=np.float64, y_numeric=True)
        sd = np.full(len(x), np.nan)
        if noise is not None:
            require_one_each(noise := plain(noise), "noise", len(x))
            sd[:] = numbers(noise, "noise", 1)[:, 0]
        weights = _weights(sample_weight, len(x))
        return _Rows(x, y.astype(np.float64), sd, weights).part(weights > 0)

    def _fit_all(self, given: _Rows) -> None:
        rows, labels, width = given.without_copies(), self._labels or {}, given.x.shape[1]
        # Otherwise rounding in the noise would depend on the order of the rows.
        rows = rows.part(np.lexsort(rows.x.T[::-1]))
        heavy, inputs = rows.heavy(), np.arange(width)
        if width > MOST_INPUTS:
            inputs = features.most_related(heavy.x, heavy.y, list(labels))
            if not (self.__sklearn_is_fitted__() and np.array_equal(inputs, self.inputs_)):
                warnings.warn(
                    f"X has {width} features, and the model takes {MOST_INPUTS}. It uses only "
                    f"columns {inputs.tolist()}, the most related to y. To choose others, put a "
                    "selector or PCA before it in a pipeline.",
                    stacklevel=3,
                )
        # Nothing is changed until the rows have been accepted.
        new = copy.copy(self)
        new.inputs_, new._kept, new._unweighted = inputs, given, None
        new._choices = {
            i: features.commonest(labels[i], rows.x[:, i]) for i in labels if i in inputs
        }
        sd = rows.noise / np.sqrt(rows.weights)
        if np.isnan(sd).any() and np.ptp(rows.weights):
            new._unweighted = new._observe(new._new_session(), heavy, heavy.noise)
            variance = new._fitted_noise(new._places(rows.x, labels)) * np.median(heavy.weights)
            sd = np.where(np.isnan(sd), np.sqrt(variance / rows.weights), sd)
        new.session_ = new._observe(new._new_session(), rows, sd)
        self.__dict__.update(vars(new))

    def _places(self, x: Floats, labels: features.Labels) -> Any:
        """Rows of all the features, as the session takes them."""
        if not labels:
            return x[:, self.inputs_]
        table = x.astype(object)
        for index, choices in self._choices.items():
            texts = np.array([t if t in choices else features.OTHER for t in labels[index]], object)
            table[:, index] = texts[x[:, index].astype(int)]
        return table[:, self.inputs_].tolist()

    def _observe(self, session: Session, rows: _Rows, sd: Floats) -> Session:
        for part, stated in ((np.isnan(sd), False), (~np.isnan(sd), True)):
            if part.any():
                x, noise = self._places(rows.x[part], self._labels or {}), sd[part]
                session.observe(x, rows.y[part], noise=noise if stated else None, allow_leap=True)
        return session

    def _fitted_noise(self, places: Any) -> Floats:
        """[places]: the variance of the noise in a row of the usual weight."""
        assert self._unweighted is not None
        whole, latent = (self._unweighted.predict(places, latent=each) for each in (False, True))
        return (whole.variance - latent.variance).clip(0)

    def predict(
        self, X: Any, return_std: bool = False, latent: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """The standard deviation is that of a new observation, or with `latent` the function's."""
        check_is_fitted(self)
        if labels := copy.deepcopy(self._labels):
            validate_data(self, X, reset=False, skip_check_array=True)
            x = check_array(features.numbered(X, labels), dtype=np.float64)
        else:
            x = validate_data(self, X, reset=False, dtype=np.float64)
        places = self._places(x, labels or {})
        found = self.session_.predict(places, latent=latent)
        for warning in found.warnings:
            warnings.warn(f"{warning.code}: {warning.message}", stacklevel=2)
        if not return_std:
            return found.mean
        variance = found.variance
        if self._unweighted is not None and not latent:
            # The session would take a new row to be as noisy as the light ones.
            variance = self.session_.predict(places, latent=True).variance
            variance = variance + self._fitted_noise(places)
        return found.mean, np.sqrt(variance)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the variation, and 0 for any that was left out."""
        check_is_fitted(self)
        found = np.zeros(self.n_features_in_)
        found[self.inputs_] = self.session_.importance().shares
        return found

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "session_")

    def _new_session(self) -> Session:
        inputs: list[dict[str, Any]] = [{"name": f"x{index}"} for index in self.inputs_]
        for each, index in zip(inputs, self.inputs_, strict=True):
            if index in self._choices:
                each["choices"] = self._choices[index]
        return Session(
            self.model,
            transform=self.y_transform,
            coordinates=self.coordinates,
            y_min=self.y_min,
            y_max=self.y_max,
            inputs=inputs if self._choices else None,
        )
