"""The steps of an evaluation, as plain functions."""
