"""A session as a scikit-learn regressor. Only this module needs scikit-learn."""

import warnings
from typing import Any, Literal, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.options import MOST_INPUTS
from cnpserve.local import Session
from cnpserve.plain import plain


def _most_related(x: Floats, y: Floats) -> Ints:
    """The MOST_INPUTS columns of x whose ranks best explain those of y, each by a parabola."""
    ranks, target = rankdata(x, axis=0) / len(x), rankdata(y)
    left = []
    for column in ranks.T:
        powers = np.vander(column, 3)
        left.append(np.linalg.norm(target - powers @ np.linalg.lstsq(powers, target)[0]))
    return np.sort(np.argsort(left, kind="stable")[:MOST_INPUTS])


class CNPRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts a mean and a spread from up to eight features, with nothing to tune or scale.

    `noise` is the standard deviation of every y, 0 for exact data, or None to have it fitted.
    `model`, `coordinates`, `y_min` and `y_max` are those of `Session`, and `y_transform` is its
    `transform`. A session's warnings are raised as `UserWarning`.

    After fitting, `session_` is the `Session`, for quantiles, samples and suggestions, and
    `inputs_` lists the columns that it was given. Of more than eight, those are the eight most
    related to y. Later rows may change which, so `partial_fit` then keeps the rows.
    """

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

    def fit(self, X: Any, y: Any, noise: Any = None) -> Self:
        """`noise` gives each row its own standard deviation."""
        if self.__sklearn_is_fitted__():
            del self.session_
        return self.partial_fit(X, y, noise)

    def partial_fit(self, X: Any, y: Any, noise: Any = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far, in any order."""
        first = not self.__sklearn_is_fitted__()
        x, y = validate_data(self, X, y, reset=first, dtype=np.float64, y_numeric=True)
        batch = (x.copy(), y.astype(np.float64), plain(self.noise if noise is None else noise))
        # Rows are kept only where features are left out. A model that 0.2.0 pickled has none.
        earlier = [] if first else getattr(self, "_batches", [])
        kept = [*earlier, batch] if x.shape[1] > MOST_INPUTS and (first or earlier) else []
        if kept:
            every_x, every_y = (np.concatenate([each[part] for each in kept]) for part in (0, 1))
            inputs = _most_related(every_x, every_y)
        else:
            inputs = np.arange(x.shape[1]) if first else self.inputs_
        afresh = first or not np.array_equal(inputs, self.inputs_)
        session = self._new_session() if afresh else self.session_
        for rows, values, sd in [*earlier, batch] if afresh else [batch]:
            session.observe(rows[:, inputs], values, noise=sd, allow_leap=True)
        if kept and afresh:
            warnings.warn(
                f"X has {x.shape[1]} features, and the model takes {MOST_INPUTS}. It uses only "
                f"columns {inputs.tolist()}, the most related to y. To choose others, put a "
                "selector or PCA before it in a pipeline.",
                stacklevel=2,
            )
        self.session_: Session = session
        self.inputs_: Ints = inputs
        self._batches = kept
        return self

    def predict(
        self, X: Any, return_std: bool = False, latent: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """The standard deviation is that of a new observation, or with `latent` the function's."""
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, dtype=np.float64)
        found = self.session_.predict(x[:, self.inputs_], latent=latent)
        for warning in found.warnings:
            warnings.warn(f"{warning.code}: {warning.message}", stacklevel=2)
        return (found.mean, np.sqrt(found.variance)) if return_std else found.mean

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "session_")

    def _new_session(self) -> Session:
        return Session(
            self.model,
            transform=self.y_transform,
            coordinates=self.coordinates,
            y_min=self.y_min,
            y_max=self.y_max,
        )
