"""Dagster assets, checks and jobs, built from suites."""
