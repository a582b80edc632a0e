"""Take the time of day out of each line of a text, with array operations on its bytes.

What is left of a line, its date and suffix, repeats from row to row. So a million times need only
a few thousand texts to be parsed.
"""

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask

MARK = "\x01"
"""Stands where a time of day was taken out."""
_MOST_DECIMALS = 9
_PADDING = 8 + _MOST_DECIMALS
"""Bytes before and after the text, so that no look from a colon runs off its ends."""


def take_times_of_day(text: str) -> tuple[Floats, list[str]]:
    """For each line, the seconds that H:MM, H:MM:SS or H:MM:SS.F stands for, and the line without.

    Only a line's first colon is tried. A line without a time has 0 seconds and stays as it is, and
    a time that no clock shows, such as 10:61, has NaN. 24:00 is the end of the day.
    """
    padding = b"\0" * _PADDING
    data = np.frombuffer(
        padding + text.encode() + b"\n" + padding + b":" + padding, np.uint8
    ).copy()
    ends = np.flatnonzero(data == ord("\n"))
    colons = np.flatnonzero(data == ord(":"))
    colon = colons[colons.searchsorted(np.append(0, ends[:-1]))]

    def digit(offset: int) -> Ints:
        return data[colon + offset].astype(np.int32) - ord("0")

    def is_digit(offset: int) -> Mask:
        return (digit(offset) >= 0) & (digit(offset) <= 9)

    def is_one_of(offset: int, marks: str) -> Mask:
        found: Mask = np.any([data[colon + offset] == ord(mark) for mark in marks], 0)
        return found

    long_hour = is_digit(-2)
    found = (colon < ends) & is_digit(-1) & is_digit(1) & is_digit(2)
    # After a digit or a sign, this is part of a year or of an offset.
    found &= ~(long_hour & (is_digit(-3) | is_one_of(-3, "+-")))
    with_seconds = found & is_one_of(3, ":") & is_digit(4) & is_digit(5)
    hour, minute = 10 * digit(-2) * long_hour + digit(-1), 10 * digit(1) + digit(2)
    second = ((10 * digit(4) + digit(5)) * with_seconds).astype(float)

    taken = {-2: found & long_hour, -1: found, 1: found, 2: found}
    taken |= {3: with_seconds, 4: with_seconds, 5: with_seconds}
    more = taken[6] = with_seconds & is_one_of(6, ".,") & is_digit(7)
    for place in range(1, _MOST_DECIMALS + 1):
        if not (more := more & is_digit(6 + place)).any():
            break
        taken[6 + place] = more
        second += digit(6 + place) * more / 10**place
    for offset, rows in taken.items():
        data[colon[rows] + offset] = 0
    data[colon[found]] = ord(MARK)

    total = 3600 * hour + 60 * minute + second
    possible = (minute < 60) & (second < 61) & (total <= 24 * 3600)
    left = data[: ends[-1]]
    lines = left[left != 0].tobytes().decode().split("\n")
    return np.where(found, np.where(possible, total, np.nan), 0), lines
