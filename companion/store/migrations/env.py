from alembic import context

from companion.store.tables import Person

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Person.metadata, render_as_batch=True
)
with context.begin_transaction():
    context.run_migrations()
