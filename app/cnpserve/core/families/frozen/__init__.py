"""What only pinned versions need. Nothing here is improved, and nothing new is built on it.

Besides the list of families, new code reaches it at two places: the upgrade of old sessions (each
family's `upgrading`), and the interpolator (`series.smoothing`). tests/release/test_layout.py
holds it to that, and test_frozen.py to its recorded answers.
"""
