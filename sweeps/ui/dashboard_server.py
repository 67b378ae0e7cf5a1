"""Listens on loopback for `sweep dashboard`, and turns away other sites."""

import json
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from socket import SO_REUSEADDR, SOL_SOCKET
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import optuna

from sweeps.core.errors import SpecError
from sweeps.ui.web.site import Site

HOST = "127.0.0.1"
USUAL_PORT = 8080
# With any port, since an SSH tunnel may change it.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = [("X-Frame-Options", "SAMEORIGIN"), ("X-Content-Type-Options", "nosniff")]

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


def serve(find_folders: Callable[[], Sequence[Path]], port: int | None) -> None:
    warnings.filterwarnings("ignore", module="optuna")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    site = Site(find_folders)
    with _listen(port) as server:
        server.set_app(_guarded(site.answer))
        address, (dashboard, report) = f"http://{HOST}:{server.server_port}", site.first_pages()
        print(address + dashboard, flush=True)
        # Anyone on this machine can fetch the page, so the token is not in it. A browser never sends a fragment.
        print(f"The live report, with your key to its buttons: {address}{report}#token={site.token}", file=sys.stderr)
        server.serve_forever()


def _guarded(app: Application) -> Application:
    """Another site could point its own name at 127.0.0.1, or have the reader's browser send a request."""

    def answer(request: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        host = request.get("HTTP_HOST", HOST)
        if not _LOOPBACK.fullmatch(host):
            reason = "Open this page as 127.0.0.1 or localhost, through an SSH tunnel if need be."
        elif request.get("HTTP_ORIGIN", f"http://{host}") != f"http://{host}":
            reason = "Requests from other sites are refused."
        else:
            return app(request, lambda status, headers, *more: start_response(status, [*headers, *_HEADERS], *more))
        start_response("403 Forbidden", [("Content-Type", "application/json")])
        return [json.dumps({"reason": reason}).encode()]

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
