"""Version 2 of `curve`. docs/curve.md describes it, and docs/curve-graphs.md its graphs."""
