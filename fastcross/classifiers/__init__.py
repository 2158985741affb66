"""Classifiers of one view, each beside its downdate."""
