"""What drivers and holidays add to a curve. The forecaster is handed that effect.

rows.py        the drivers and holidays at each x, with their gaps filled
terms.py       the columns of the regression
regression.py  several Bayesian regressions, weighed by their errors out of sample
influence.py   the fit to a session's points, and its effect at any x
posterior.py   answers for targets whose drivers are known, in part or in full
"""
