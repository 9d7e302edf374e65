"""Records the SQL that reaches a database's driver, by whichever way it was written."""


def postgresql_statements(monkeypatch):
    """A list that gains each statement with its parameters."""
    import psycopg

    asked, execute = [], psycopg.Cursor.execute

    def noted(cursor, query, params=None, **options):
        asked.append((query, params))
        return execute(cursor, query, params, **options)

    monkeypatch.setattr(psycopg.Cursor, "execute", noted)
    return asked
