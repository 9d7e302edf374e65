"""PostgreSQL, Chroma and Temporal on loopback. Each keeps its data and its port in its folder."""

import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import httpx2

from pagefault.cli.trial_cluster.process import Background, environment_without
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.permissions import create_private

HOST = "127.0.0.1"
START_SECONDS = 120
# Below the ports that systems give to outgoing connections, one of which could take ours
# while the server restarts.
PORTS = range(20_000, 32_000)

_SOURCES = {
    "postgres": "apt install postgresql, or conda install -c conda-forge postgresql",
    "chroma": "pip install chromadb",
    "temporal": "conda install -c conda-forge temporalio-cli, or brew install temporal",
}
_EXTRAS = {"psycopg": "postgres", "temporalio": "temporal"}


class LocalServer(Background):
    title: str
    program: str
    variable: str

    def __init__(self, folder: Path) -> None:
        (self._program,) = find_programs(self.program)
        super().__init__(self.title, folder)
        self.port = 0

    @property
    @abstractmethod
    def address(self) -> str:
        """The value for its `variable`."""

    def start(self) -> None:
        """Return once it answers: on the port that it had before, unless that has been taken."""
        self.stop()
        self.port = self._choose_port()
        try:
            self._launch()
            self._wait()
        except BaseException:
            self.stop()
            raise

    @abstractmethod
    def _launch(self) -> None: ...

    @abstractmethod
    def _answers(self) -> bool: ...

    def _wait(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not (_listening(self.port) and self._answers()):
            self.check()
            if time.monotonic() > deadline:
                raise PagefaultError(
                    f"{self.name} did not answer in {START_SECONDS} s. Its log is {self.log}"
                )
            time.sleep(0.1)

    def _choose_port(self) -> int:
        kept = self.folder / "port"
        with suppress(FileNotFoundError, ValueError):
            if (port := int(kept.read_text())) in PORTS and _is_free(port):
                return port
        port = free_port()
        create_private(kept)
        kept.write_text(str(port))
        return port


class Postgres(LocalServer):
    title = "PostgreSQL"
    program = "postgres"
    variable = "PAGEFAULT_DATABASE_URL"
    # On SIGTERM it would wait for every client to leave.
    stop_signal = signal.SIGINT

    def __init__(self, folder: Path, **settings: str) -> None:
        super().__init__(folder)
        self._own = self.folder / "server"
        self._settings = {
            "listen_addresses": HOST,
            "unix_socket_directories": "",
            "max_connections": "300",
            **settings,
        }

    @property
    def address(self) -> str:
        return self.url("postgres")

    def url(self, database: str) -> str:
        password = (self._own / "password").read_text()
        return f"postgresql://pagefault:{password}@{HOST}:{self.port}/{database}"

    def _launch(self) -> None:
        if not (self._own / "data").exists():
            self._create()
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        with _without_root(self._own) as (own, options):
            command = [self._program, "-D", own / "data", f"--port={self.port}", *settings]
            self.launch([*map(str, command)], self._environment(), **options)

    def _create(self) -> None:
        self._own.mkdir(mode=0o700, exist_ok=True)
        create_private(self._own / "password")
        (self._own / "password").write_text(secrets.token_hex(16))
        # The data gets its name last, so that a start that is cut short leaves no half of it.
        shutil.rmtree(self._own / "new", ignore_errors=True)
        with _without_root(self._own) as (own, options), self.log.open("ab") as log:
            command = [
                str(self._program.resolve().with_name("initdb")),
                f"--pgdata={own / 'new'}",
                "--username=pagefault",
                f"--pwfile={own / 'password'}",
                "--auth=scram-sha-256",
                "--encoding=UTF8",
                *(["--no-sync"] if self._settings.get("fsync") == "off" else []),
            ]
            env = self._environment()
            if subprocess.call(command, env=env, stdout=log, stderr=log, **options):
                raise PagefaultError(f"PostgreSQL could not create its data. Its log is {self.log}")
        (self._own / "new").rename(self._own / "data")

    def _environment(self) -> dict[str, str]:
        locale = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
        return {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": locale}

    def _answers(self) -> bool:
        ask = [str(self._program.resolve().with_name("pg_isready")), "-q", "-U", "pagefault"]
        return subprocess.call([*ask, "-h", HOST, "-p", str(self.port), "-d", "postgres"]) == 0


class Chroma(LocalServer):
    title = "Chroma"
    program = "chroma"
    variable = "PAGEFAULT_CHROMA_URL"

    @property
    def address(self) -> str:
        return f"http://{HOST}:{self.port}"

    def _launch(self) -> None:
        options = [f"--path={self.folder / 'data'}", f"--host={HOST}", f"--port={self.port}"]
        env = environment_without("CHROMA_") | {"ANONYMIZED_TELEMETRY": "False", "NO_COLOR": "1"}
        self.launch([self._program, "run", *options], env, cwd=self.folder)

    def _answers(self) -> bool:
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{self.address}/api/v2/heartbeat", trust_env=False).is_success
        return False


class Temporal(LocalServer):
    title = "Temporal"
    program = "temporal"
    variable = "PAGEFAULT_TEMPORAL_ADDRESS"
    _DYNAMIC_CONFIG = (
        "matching.useNewMatcher=true",  # Priorities in a task queue.
        "matching.enableFairness=true",
        "frontend.enableServerVersionCheck=false",
    )
    _IGNORE_OWN_SETTINGS = ("--disable-config-file", "--disable-config-env")

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def _launch(self) -> None:
        options = [
            f"--ip={HOST}",
            f"--port={self.port}",
            "--headless",
            "--db-filename=data.db",
            "--sqlite-pragma=journal_mode=WAL",
            *(f"--dynamic-config-value={value}" for value in self._DYNAMIC_CONFIG),
        ]
        env = environment_without("TEMPORAL_")
        self.launch([self._program, "server", "start-dev", *options], env, cwd=self.folder)

    def _answers(self) -> bool:
        ask = [str(self._program), "operator", "namespace", "describe", "--namespace=default"]
        options = [f"--address={self.address}", "--command-timeout=5s", *self._IGNORE_OWN_SETTINGS]
        env = environment_without("TEMPORAL_")
        return subprocess.run([*ask, *options], env=env, capture_output=True).returncode == 0


KINDS = (Postgres, Chroma, Temporal)


def settings_for(servers: Iterable[LocalServer]) -> dict[str, str]:
    return {server.variable: server.address for server in servers}


def free_port() -> int:
    # Not the shared generator: processes that seed it would all pick the same port.
    return next(filter(_is_free, random.SystemRandom().sample(PORTS, 1000)))


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def _without_root(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """PostgreSQL refuses root. Yields a path to the folder, and Popen's options, for another user.

    That user may be unable to pass through the folders above, such as root's home, so it reaches
    its own through a descriptor that is open already.
    """
    if os.geteuid() != 0:
        yield folder, {"cwd": "/"}
        return
    import pwd

    try:
        user = pwd.getpwnam("postgres")
    except KeyError:
        user = pwd.getpwnam("nobody")
    for path in (folder, folder / "password"):
        os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        options = {"cwd": "/", "pass_fds": [descriptor], **identity}
        yield Path(f"/proc/self/fd/{descriptor}"), options
    finally:
        os.close(descriptor)


def check_installed(programs: Sequence[str]) -> None:
    """Name, in one error, every program and every extra that a trial lacks."""
    lacking = []
    try:
        find_programs(*programs)
    except PagefaultError as error:
        lacking.append(str(error))
    if extras := [extra for module, extra in _EXTRAS.items() if not find_spec(module)]:
        lacking.append(
            f"Pagefault needs extras: pip install '.[{','.join(extras)}]' in its folder."
        )
    if lacking:
        raise PagefaultError(" ".join(lacking))


def find_programs(*names: str) -> list[Path]:
    """The path of each program. The error names all that are missing, not just the first."""
    search_path = os.pathsep.join(_folders())
    found = {name: shutil.which(name, path=search_path) for name in names}
    if missing := [f"{name} ({_SOURCES[name]})" for name, path in found.items() if not path]:
        raise PagefaultError(f"Not found on PATH: {'; '.join(missing)}.")
    return [Path(path).absolute() for path in found.values() if path]


def _folders() -> list[str]:
    # Debian keeps the server off PATH, in a folder for each version. The newest comes first.
    debian = sorted(Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin"), reverse=True)
    return [*os.get_exec_path(), str(Path(sys.executable).parent), *map(str, debian)]
