"""Networks that only pinned versions need, so that their weights can still be exported."""
