"""Blends of members that learn from soft labels, each with an exact held-out score."""
