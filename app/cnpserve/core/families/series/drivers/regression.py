"""Several Bayesian regressions, each weighed by how it does on stretches that it was not fitted to.

No one regression suits all series: lags and shapes that help with sunshine harm a price. And a
series' errors last for hours or days, so its likelihood alone would believe far too much.
"""

from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.families.series.drivers.rows import faded

FOLDS = 8
CARRIED_SHARES = (1.0, 0.55)
"""Of the error that one row carries to the next, each regression takes out one of these shares.
The first learns from quick changes, and the second from slower ones too."""
INDEPENDENT = 0.5
"""The share of the rows that count as independent evidence."""
LEVEL_SPANS = 10
FITTED_SPANS, JUDGED_SPANS = 25, 12
"""A row has half its weight at these ages: in a fit, and in judging it."""
_EVIDENCE_STEPS = 6


class Coefficients(NamedTuple):
    mean: Floats
    """[terms]"""
    covariance: Floats


def _precisions(gram: Floats, moment: Floats, total: float, count: float, groups: Ints) -> Floats:
    """[terms]: the prior precision over the noise's, by MacKay's updates of one for each group.

    From the sums of term times term, term times y and y squared, over `count` effective rows.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    noise, size = total / count, np.bincount(groups, gram.diagonal()) / count + 1e-12
    prior = 0.03 * noise / size
    for _ in range(_EVIDENCE_STEPS):
        checkpoint()
        inverse = np.linalg.inv(gram + np.diag(noise / prior[groups]))
        mean = inverse @ moment
        settled = np.bincount(groups, 1 - noise * inverse.diagonal() / prior[groups])
        prior = (np.bincount(groups, mean * mean) + 1e-3 * prior) / (settled + 1e-3)
        left = total - 2 * mean @ moment + mean @ gram @ mean
        noise = max(left / max(count - settled.sum(), 1), 1e-6 * total / count)
        prior = prior.clip(1e-9 * noise / size, 1e3 * total / count / size)
    found: Floats = noise / prior[groups]
    return found


def _robust_weights(errors: Floats, tail: float) -> Floats:
    """Those of Student's t."""
    scale = np.abs(errors).mean()
    scale = np.minimum(np.abs(errors), 5 * scale).mean() + 1e-150
    found: Floats = 1 / (1 + (errors / (tail * scale)) ** 2)
    return found


def _whitened(table: Floats, carried: float) -> Floats:
    found = table.copy()
    found[1:] -= carried * table[:-1]
    found[0] *= 1 - carried
    return found


def _carried(errors: Floats) -> float:
    """How much of an error is still there a row later, with little weight for the largest."""
    clipped = errors * np.sqrt(_robust_weights(errors, 5))
    return float(np.clip(clipped[1:] @ clipped[:-1] / (clipped @ clipped + 1e-300), 0, 0.97))


def _blend(guesses: Floats, y: Floats, weights: Floats) -> Floats:
    """Shares of guesses [rows, guesses] that add up to at most 1, by coordinate descent.

    A ridge favours even shares, and a guess that does not help gets none.
    """
    shares, errors = np.zeros(guesses.shape[1]), y
    for _ in range(3):
        weighed = guesses.T * (weights * _robust_weights(errors, 1.5))
        gram, moment = weighed @ guesses, weighed @ y
        ridge = 0.02 * gram.diagonal().mean() + 1e-150
        for index in list(range(len(shares))) * 15:
            change = moment[index] - gram[index] @ shares - ridge * shares[index]
            shares[index] = max(0, shares[index] + change / (gram[index, index] + ridge))
        shares /= max(1, shares.sum())
        errors = y - guesses @ shares
    return shares


def _surprises(table: Floats, span: float) -> Floats:
    """What a forecast from some rows back would not have known, roughly."""
    back, found = max(1, round(span / 4)), table.copy()
    found[back:] -= 0.7 * faded(np.arange(float(len(table))), table, max(span / 2, 2))[:-back]
    return found


def _at_depth(parts: Floats, used: Ints, groups: Ints, count: float) -> tuple[Coefficients, Floats]:
    """The fit of some terms to all folds, and its mean [folds, terms] without each fold.

    `parts` [folds, 1 + terms, 1 + terms] are each fold's sums of products of y and the terms.
    """
    terms, total = len(groups), parts[:, 0, 0].sum() + 1e-150
    grams, moments = parts[:, used[:, None] + 1, used + 1], parts[:, 0, used + 1]
    gram, moment = grams.sum(0), moments.sum(0)
    gram = gram + np.diag(_precisions(gram, moment, total, count, groups[used]))
    inverse = np.linalg.inv(gram)
    found = Coefficients(np.zeros(terms), np.zeros((terms, terms)))
    found.mean[used] = inverse @ moment
    found.covariance[np.ix_(used, used)] = (
        inverse * max(total - found.mean[used] @ moment, 0) / count
    )
    without = np.zeros((len(parts), terms))
    without[:, used] = np.linalg.solve(gram - grams, (moment - moments)[..., None])[..., 0]
    return found, without


def fit(table: Floats, groups: Ints, depths: Ints, span: float) -> Coefficients:
    """`table` [rows, 1 + terms] is y and then the terms, in order of x, less their usual values.

    `span` is how many rows an error may last.
    """
    count, span = len(table), max(span, 3)
    age = np.arange(count)[::-1]
    fold = age // max(1, min(round(4 * span), count // (2 * FOLDS))) % FOLDS
    folds = [(fold == each).nonzero()[0] for each in range(FOLDS)]
    # The slow level is no driver's doing either.
    changes = table.copy()
    changes[1:] -= faded(np.arange(float(count)), table, LEVEL_SPANS * span)[:-1]
    changes -= changes.mean(0)

    fits: list[Coefficients] = []
    errors, without_folds = changes[:, 0], []
    for share in CARRIED_SHARES:
        carried = share * _carried(errors)
        weights = _robust_weights(_whitened(errors, carried), 2 if fits else 4)
        weights /= 1 + age / (FITTED_SPANS * span)
        white = _whitened(changes, carried) * np.sqrt(weights / weights.mean())[:, None]
        parts = np.stack([white[rows].T @ white[rows] for rows in folds])
        independent = max(INDEPENDENT * share * count, min(count, 100))
        for depth in np.unique(depths):
            found, without = _at_depth(parts, (depths <= depth).nonzero()[0], groups, independent)
            fits.append(found)
            without_folds.append(without)
        errors = changes[:, 0] - changes[:, 1:] @ fits[-1].mean

    surprises, held_out = _surprises(table, span), np.empty((count, len(fits)))
    for rows, means in zip(folds, np.stack(without_folds, 2), strict=True):
        held_out[rows] = surprises[rows, 1:] @ means
    shares = _blend(held_out, surprises[:, 0], 1 / (1 + age / (JUDGED_SPANS * span)))
    means, covariances = (np.array(each) for each in zip(*fits, strict=True))
    return Coefficients(shares @ means, np.tensordot(shares, covariances, 1))
