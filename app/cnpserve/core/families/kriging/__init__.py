"""Version 1 of the grid models."""
