"""Python imports this at its start if the folder is on PYTHONPATH, as it is for the programs that
tests start under `--database postgresql`. It gives each data folder a database of its own."""

import hashlib
import os
import sys
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path

SERVER = "TESTS_POSTGRESQL_URL"
TEMPLATE = "migrated"


def url_of(database):
    return f"{os.environ[SERVER].rpartition('/')[0]}/{database}"


def name_of(home):
    return "store_" + hashlib.sha256(bytes(Path(home).resolve())).hexdigest()[:16]


def database_of(home, template=TEMPLATE):
    """The URL of this folder's database, which is made at the first call."""
    import psycopg

    name = name_of(home)
    with psycopg.connect(os.environ[SERVER], autocommit=True) as server:
        server.execute("SELECT pg_advisory_lock(0)")
        if not server.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
            server.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    return url_of(name)


def redirect(module):
    plain = module.Components.__init__

    def on_postgresql(self, home, servers, *rest, **options):
        if not servers.database_url:
            servers = replace(servers, database_url=database_of(home))
        plain(self, home, servers, *rest, **options)

    module.Components.__init__ = on_postgresql


class _WhenImported:
    """Most programs that tests start never import the runtime, and must not pay for it."""

    def find_spec(self, name, path, target=None):
        if name != "pagefault.api.components":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), redirect(module))
        return spec


if __name__ == "sitecustomize" and SERVER in os.environ:
    sys.meta_path.insert(0, _WhenImported())
