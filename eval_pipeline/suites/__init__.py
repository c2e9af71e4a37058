"""The suite file and its datasets."""
