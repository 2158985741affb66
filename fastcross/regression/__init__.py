"""Regression across views: `CrossRegressor`, and a file for each of its rules."""
