"""Read points from a table as people save it: rightly, or with a refusal that names the cure."""
