"""Alembic runs this file, on the connection that the store hands it."""

from alembic import context

from eval_pipeline.store.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
