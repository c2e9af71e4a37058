"""Evaluations and releases, kept in SQLite or PostgreSQL."""
