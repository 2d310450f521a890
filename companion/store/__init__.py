"""SQL tables, migrations and durable jobs."""
