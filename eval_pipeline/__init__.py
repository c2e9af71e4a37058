"""Continuous evaluation for AI agents."""
