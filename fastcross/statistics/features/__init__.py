"""Scores, shapes, axes and subsets of features."""
