"""Read-only access to the databases that gold and answers run on."""
