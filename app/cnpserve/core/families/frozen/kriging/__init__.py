"""Version 1 of `curve`, `field` and `gp-grid`. Pinned sessions rely on its exact results.

The encoder has no weights: it gives y and its square, which a sparse grid adds up. The decoder is
part statistics (`features`) and part network.
"""
