"""The files that a coding agent wrote, and how well they are written."""
