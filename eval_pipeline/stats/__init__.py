"""Intervals and paired tests, with the case as the unit."""
