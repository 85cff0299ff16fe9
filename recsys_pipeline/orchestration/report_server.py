"""Serves a store's report, and nothing else, beside the Dagster UI: a browser follows no link from there to a file."""

import errno
import os
import socket
import subprocess
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from recsys_pipeline.errors import UserError

ROUTE = "/report.html"


def url_of(host: str, port: int) -> str:
    """An address that stands for all interfaces is reached through loopback."""
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


def require_free_port(host: str, port: int) -> None:
    """Dagster would say that it is serving, and go on without a webserver."""
    try:
        _listen(host, port).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(f"port {port} on {host} is in use. Stop what uses it, or pass another --port.") from None
        cause = error.strerror or str(error)
        raise UserError(f"cannot listen on {host}:{port}: {cause}. Pass another --host or --port.") from None


def start_report_server(report: Path, host: str, port: int) -> str:
    """Gives its address, on any free port if this one is taken. It ends with this process, after an exec too."""
    try:
        listener = _listen(host, port)
    except (OSError, OverflowError):
        listener = _listen(host, 0)
    watched, held = os.pipe()
    os.set_inheritable(held, True)
    with listener:
        command = [sys.executable, "-m", __name__, str(listener.fileno()), str(report)]
        subprocess.Popen(command, stdin=watched, pass_fds=[listener.fileno()], start_new_session=True)
        os.close(watched)
        return url_of(host, listener.getsockname()[1]) + ROUTE


def _listen(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def _serve(listener: socket.socket, report: Path) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path != ROUTE or not report.is_file():
                self.send_error(HTTPStatus.NOT_FOUND, "The study has no report now. Materialize the asset `report`")
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(report.read_bytes())

        def log_message(self, *ignored: object, **named: object) -> None:
            """The terminal is Dagster's."""

    server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket = listener
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
