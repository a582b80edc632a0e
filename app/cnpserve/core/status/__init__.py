"""Whether a stream of readings is well now. docs/status.md explains the rule.

stream.py       the readings, with their holidays and known effects
drivers.py      the effect of drivers
accepting.py    the effect of a shift that has been accepted
baseline.py     what the stream usually does, learned from its history
cycles.py       the part of that which repeats
measures.py     innovations and moves of level, the two ways in which a stream can depart
departures.py   how far the latest readings are from the baseline: spike and shift
precedents.py   which of those departures the stream has made before
pauses.py       values that stand still and readings that do not come: stuck and silent
assessment.py   the state and the score that follow from them
replaying.py    the alarms that a whole record would have raised
reporting.py    the same in the terms of a session
"""

from cnpserve.core.status.assessment import ALARMS, STATES, Assessed, Assessment, Condition, assess
from cnpserve.core.status.baseline import Baseline
from cnpserve.core.status.cycles import Calendar

__all__ = [
    "ALARMS",
    "STATES",
    "Assessed",
    "Assessment",
    "Baseline",
    "Calendar",
    "Condition",
    "assess",
]
