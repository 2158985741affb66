"""Held-out evaluation: leave-out engines, curves and identification protocols."""
