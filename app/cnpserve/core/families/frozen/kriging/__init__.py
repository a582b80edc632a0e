"""Version 1 of `curve`, `field` and `gp-grid`. Pinned sessions rely on its exact results.

The encoder has no weights: it gives y and its square, which a sparse `grid` adds up. Its cells are
a power of two wide, in the user's own units, and all merge together when there are too many.

Once for each revision, the cells are standardised and described by statistics (`features`): for a
series, a trend and two periods from a periodogram and a Bayesian regression; for a field, the
likelihoods of a bank of kernels. For each target, a small network sees those and the target's
neighbours. It sets a kernel, solves the kriging equations over the neighbours, and corrects the
result. One place, a constant or an exact line is answered in closed form (`trivial`).
"""
