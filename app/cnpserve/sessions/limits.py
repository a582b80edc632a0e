"""What one request may ask for. A batch's operations draw on the same allowance."""

import base64
from collections.abc import Iterable

from cnpserve.core.cancelling import checkpoint
from cnpserve.core.values import MOST_DRAWN_PIXELS
from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.settings import Settings

SHORTEST_PNG = 80
"""In base64. No number or time is as long."""


class Allowance:
    """Counts targets as they become known, which for `ahead` is only once a state is read."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._targets, self._quantiles, self._draws = settings, 0, 0, 0

    def take(self, targets: int, levels: int = 0, limit: str = "max_targets") -> None:
        total, quantiles = self._targets + targets, self._quantiles + targets * levels
        self._settings.require_at_most(limit, total, "targets")
        self._settings.require_at_most("max_quantile_values", quantiles, "quantiles to work out")
        self._targets, self._quantiles = total, quantiles

    def take_draws(self, draws: int) -> None:
        """Draws that are fed back, which take milliseconds each."""
        what = "samples to draw for aggregates that are not forecasts"
        self._settings.require_at_most("max_samples", self._draws + draws, what)
        self._draws += draws


def require_few_pixels(texts: Iterable[str]) -> None:
    """Hold PNG files in base64, from many lists, to the limit that a single list has."""
    from cnpserve.core.drawings import open_png

    pixels = 0
    for text in texts:
        checkpoint()
        try:
            image = open_png(base64.b64decode(text.rpartition("base64,")[2]), "A drawing")
        except (ValueError, InvalidError, TooLargeError):
            continue  # It is refused where it stands, without being decoded.
        if (pixels := pixels + image.width * image.height) > MOST_DRAWN_PIXELS:
            raise TooLargeError(
                f"The drawings have over {MOST_DRAWN_PIXELS:,} pixels in all. Send them in parts."
            )
