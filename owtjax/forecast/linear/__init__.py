"""Forecasts that are linear in their weights: ridge regressions, their features, stacking and updating."""
