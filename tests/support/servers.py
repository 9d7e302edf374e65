"""Real PostgreSQL, Chroma and Temporal servers, one of each for a whole run.

A test may `stop()` one, and must then `start()` it again: it comes back with its port and data.
"""

import uuid
from contextlib import contextmanager

import pytest

from pagefault import PagefaultError
from pagefault.cli.trial_cluster.servers import Chroma, Postgres, Temporal, find_programs


def skip_without(*programs):
    try:
        find_programs(*programs)
    except PagefaultError as error:
        pytest.skip(str(error))


@contextmanager
def new_database(server):
    """The URL of an empty database, which is dropped afterwards."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server.address, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    try:
        yield server.url(name)
    finally:
        with psycopg.connect(server.address, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    skip_without("postgres")
    with Postgres(tmp_path_factory.mktemp("postgres"), fsync="off") as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    with new_database(postgres_server) as url:
        yield url


@pytest.fixture(scope="session")
def chroma_server(tmp_path_factory):
    skip_without("chroma")
    with Chroma(tmp_path_factory.mktemp("chroma")) as server:
        yield server


@pytest.fixture(scope="session")
def temporal_server(tmp_path_factory):
    skip_without("temporal")
    with Temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server
