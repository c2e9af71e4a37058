"""Continuous evaluation for AI agents."""

import lazy_loader

# The names are listed in __init__.pyi, and imported on first use so that `--help` does not wait for Dagster.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
