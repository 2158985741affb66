"""Thin scikit-learn classes, which validate and then delegate to `fastcross.statistics`."""
