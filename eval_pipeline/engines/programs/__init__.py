"""The parts of the command engine. The tests scorer runs its programs with them too."""
