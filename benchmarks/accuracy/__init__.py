"""Accuracy on real data, beside the strongest recipes: ``python -m benchmarks.accuracy``."""
