"""Scores, galleries and folds for identifying one view in the other."""
