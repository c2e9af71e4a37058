"""The ways to get an answer from an agent."""
