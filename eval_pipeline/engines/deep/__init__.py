"""The parts of the deepagents engine."""
