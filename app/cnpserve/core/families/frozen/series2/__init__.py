"""Version 2 of `curve`: its rules for outliers, limits, running totals and trends."""
