"""Mooring lines: their data, elastic catenaries and the lumped-mass model."""
