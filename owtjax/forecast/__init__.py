"""Forecasters of motion: their models, fitting, intervals, scores and monitoring.

An *origin* is the last sample that a forecast reads, its *window* is the samples up to the origin, and a *lead* counts
samples after the origin, from 1 to the *horizon*. `forecaster.py` holds a trained model, `registry.py` lists the
models by name, and `fitting.py` fits them.
"""
