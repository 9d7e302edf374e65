"""Serves the app on a port until it is told to stop."""

import signal
import socket
from contextlib import ExitStack, suppress

import uvicorn

from pagefault.api.runtime import Runtime
from pagefault.foundation.errors import PagefaultError
from pagefault.runtime.work.worker import GRACE_SECONDS
from pagefault.server.app import create_app
from pagefault.server.gate import Options

_BACKLOG = 2_048
# Longer than clients keep an idle connection, so that none is closed just as it is reused.
_IDLE_SECONDS = 75


class Server:
    """Takes its port at once, so that `url` is known, and clients can connect, before it runs."""

    def __init__(self, runtime: Runtime, options: Options) -> None:
        config = uvicorn.Config(
            create_app(runtime, options),
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=int(GRACE_SECONDS),
        )
        self._uvicorn = uvicorn.Server(config)
        self._socket = _listen(options.address, options.port)
        address, port = self._socket.getsockname()[:2]
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        self.url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"

    def run(self) -> None:
        """Serve until `stop`. Requests and turns that are under way then get time to end."""
        with self._socket:
            self._uvicorn.run([self._socket])

    def run_until_signal(self) -> None:
        # uvicorn raises the signal again once it has drained, which would skip our cleaning up.
        with ExitStack() as restore, suppress(KeyboardInterrupt):
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            restore.callback(signal.signal, signal.SIGTERM, before)
            self.run()

    def stop(self) -> None:
        self._uvicorn.should_exit = True


def _listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise PagefaultError(
            f"Cannot listen on {address}, port {port}: {cause}. Choose another --port or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
