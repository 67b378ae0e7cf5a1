"""Serves the real optuna-dashboard over stored sweeps."""

import json
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from socket import SO_REUSEADDR, SOL_SOCKET
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import optuna_dashboard
from optuna.storages import JournalStorage

from sweeps.core.errors import SpecError
from sweeps.store.combined import CombinedJournals, TrialLogs
from sweeps.store.journal import READ_ONLY

HOST = "127.0.0.1"
USUAL_PORT = 8080

Application = Callable[[dict[str, Any], Any], Iterable[bytes]]


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def server_bind(self) -> None:
        # The inherited method asks DNS for this host's name.
        self.socket.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)
        self.server_name, self.server_port = self.socket.getsockname()
        self.setup_environ()


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None: ...


def serve(folders: Sequence[Path], port: int | None) -> None:
    warnings.filterwarnings("ignore", module="optuna")
    app = optuna_dashboard.wsgi(JournalStorage(CombinedJournals(folders)), TrialLogs(folders))
    with _listen(port) as server:
        server.set_app(_refusing_changes(app))
        page = "/dashboard/studies/0" if len(folders) == 1 else "/dashboard"
        print(f"http://{HOST}:{server.server_port}{page}", flush=True)
        server.serve_forever()


def _refusing_changes(app: Application) -> Application:
    """The storage refuses them too, but the dashboard would only say "internal server error"."""

    def answer(request: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if request["REQUEST_METHOD"] in ("GET", "HEAD"):
            return app(request, start_response)
        start_response("403 Forbidden", [("Content-Type", "application/json")])
        return [json.dumps({"reason": READ_ONLY}).encode()]

    return answer


def _listen(port: int | None) -> _Server:
    try:
        return _Server((HOST, USUAL_PORT if port is None else port), _QuietHandler)
    except OSError as error:
        if port is None:
            return _listen(0)
        raise SpecError(
            f"The dashboard cannot listen on port {port}: {error.strerror}. Choose another --port."
        ) from None
