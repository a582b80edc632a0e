"""What a series' x says about when it is read, for models, the status and targets alike.

spacing.py     the usual step
clock.py       whether x is a time, and what a zone's clocks read at it
cycles.py      the day, week and year that a step can show
holidays.py    the days that a place, or a list, keeps as holidays
hours.py       the hours and days at which there are never readings
strays.py      the few x that a wrong clock has put far from the rest
codes.py       the values that loggers write when they have no reading
steps.py       readings that are a fixed length apart
calendars.py   readings that follow the months
horizon.py     the targets of `ahead`, by either of those two

It needs only NumPy, since importing pandas would cost each worker of the service 40 MB.
"""
