import socket
import sys

import psutil
import psycopg
import pytest

from pagefault import PagefaultError
from pagefault.cli.trial_cluster.process import Node
from pagefault.cli.trial_cluster.servers import Chroma, find_programs

SLEEP = ["-c", "import time; time.sleep(600)"]


@pytest.mark.parametrize("kind", ["postgres", "chroma", "temporal"])
def test_a_server_listens_on_loopback_alone_and_comes_back_at_its_address(kind, request):
    server = request.getfixturevalue(f"{kind}_server")
    address, first = server.address, server.pid
    server.stop()
    assert not psutil.pid_exists(first)
    server.start()

    sockets = psutil.Process(server.pid).net_connections()
    assert server.address == address
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_postgres_keeps_its_data_over_a_restart(postgres_server, postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT lower('É') AS letter")
    postgres_server.stop()
    postgres_server.start()

    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT letter FROM kept").fetchall() == [("é",)]


def test_postgres_lets_nobody_in_without_the_password(postgres_server):
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(postgres_server.address, password="guess")


def test_a_server_whose_port_was_taken_meanwhile_moves(tmp_path):
    with Chroma(tmp_path) as server:
        first = server.port
    with socket.create_server(("127.0.0.1", first)), Chroma(tmp_path) as server:
        assert server.port != first


def test_every_missing_program_is_named_at_once(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))

    with pytest.raises(PagefaultError, match=r"chroma \(pip .*; temporal \(conda "):
        find_programs("chroma", "temporal")


def test_a_program_that_an_earlier_caller_left_running_is_stopped(tmp_path):
    earlier = Node("Sleeper", tmp_path, SLEEP, {})
    earlier.start()
    Node("Sleeper", tmp_path, SLEEP, {}).stop()

    with pytest.raises(PagefaultError, match=r"Sleeper ended .* Its log is "):
        earlier.check()


def test_a_stranger_that_has_the_old_process_id_is_left_alone(tmp_path):
    with Node("Stranger", tmp_path / "stranger", SLEEP, {}) as stranger:
        (tmp_path / "pid").write_text(f"{stranger.pid} 1000.0")
        Node("Sleeper", tmp_path, SLEEP, {}).stop()

        stranger.check()
