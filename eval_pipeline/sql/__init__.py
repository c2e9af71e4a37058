"""What SQL may run, and when two results match."""
