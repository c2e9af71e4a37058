"""Decides whether a candidate may ship."""
