"""The values that loggers write when they have no reading."""

_EITHER_SIGN = (999, 999.9, 9999, 9999.9, 99999, 32767, 32768, 65535)

LOGGER_CODES = frozenset({*_EITHER_SIGN, *(-code for code in _EITHER_SIGN), -99.9, -99.99})
"""99.9 is not among them, as it is an ordinary percentage."""
