"""The parts of the assertions scorer."""
