"""Tracing services and their export files."""
