"""`curve`, from version 2 on. docs/curve.md describes it, and docs/curve-graphs.md its graphs."""
