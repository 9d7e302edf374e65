"""Records the SQL that reaches a database's driver, by whichever way it was written."""

import psycopg

from pagefault.foundation.engines import sqlite


def sqlite_statements(monkeypatch):
    """A list that gains each statement of the connections that are opened from now on."""
    asked, configure = [], sqlite._configure

    def traced(connection, record):
        configure(connection, record)
        last = None

        def note(sql):
            # What the keyword index runs for itself comes as comments, and each step of the
            # ledger's triggers as the statement that set it off.
            nonlocal last
            if not sql.startswith("--") and not (sql == last and " model_call " in sql):
                asked.append((last := sql, None))

        connection.set_trace_callback(note)

    monkeypatch.setattr(sqlite, "_configure", traced)
    return asked


def postgresql_statements(monkeypatch):
    """A list that gains each statement with its parameters."""
    asked, execute, commit = [], psycopg.Cursor.execute, psycopg.Connection.commit

    def executed(cursor, query, params=None, **options):
        asked.extend((each, params) for each in query.split(";"))
        return execute(cursor, query, params, **options)

    def committed(connection):
        asked.append(("COMMIT", None))
        commit(connection)

    monkeypatch.setattr(psycopg.Cursor, "execute", executed)
    monkeypatch.setattr(psycopg.Connection, "commit", committed)
    return asked
