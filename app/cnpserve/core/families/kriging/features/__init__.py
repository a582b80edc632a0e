"""Weight-free views of a grid state, shared by training and serving."""
