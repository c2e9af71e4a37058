"""The ways to judge an answer, one file each."""
