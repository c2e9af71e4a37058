"""Plain types that every other layer shares."""
