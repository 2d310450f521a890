from tests.support.backends import run_sql


def places_holding(server, text):
    """The data folder's files, and on PostgreSQL the tables, whose files are the server's own business."""
    found = server.files_holding(text)
    if url := server.settings.get("database_url"):
        tables = [name for (name,) in run_sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
        rows = run_sql(url, " UNION ALL ".join(f"SELECT '{name}', t::text FROM \"{name}\" t" for name in tables))
        found += [name for name, row in rows if text.casefold() in row.casefold()]
    return found
