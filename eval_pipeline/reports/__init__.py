"""An evaluation as a table, a document or data."""
