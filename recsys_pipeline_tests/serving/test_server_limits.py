"""No client can keep the server busy, or keep it from stopping."""

import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
from pydantic import ValidationError

from recsys_pipeline.serving.messages import Request
from recsys_pipeline_tests.support import ROOT, planted_log, running, write_study

HALF_A_BODY = b"POST /recommend HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{"


@pytest.mark.parametrize(
    "body",
    [
        {"exclude": ["1"] * 10_001},
        {"only": ["1"] * 10_001},
        {"exclude": [""] * 10_000},
        {"only": [{}] * 240_000},
        {"events": [{"value": "x"}] * 5000},
        {"events": [{str(key): 0 for key in range(50_000)}]},
        {str(key): 0 for key in range(50_000)},
    ],
    ids=range(7),
)
def test_a_large_bad_request_is_refused_at_its_first_fault(body):
    with pytest.raises(ValidationError) as refusal:
        Request.model_validate({"user_id": "u", **body})
    assert refusal.value.error_count() == 1


@pytest.mark.slow
def test_the_server_stops_while_clients_stall(tmp_path):
    command = [sys.executable, "-m", "recsys_pipeline", "serve", write_study(tmp_path, planted_log())]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": ROOT}
    with running(*command, "--latest", "--variant", "popular", "--port", 0, **pipes) as server, ExitStack() as clients:
        address = server.stdout.readline().strip()
        for start in (b"", HALF_A_BODY[:30], HALF_A_BODY):
            clients.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(address).port))).sendall(start)
        answer = httpx.post(f"{address}/recommend", json={"user_id": "u1", "exclude": ["1"] * 10_000}, timeout=60)
        assert answer.status_code == 200
        server.terminate()
        assert server.wait(60) in (0, -signal.SIGTERM) and "Traceback" not in server.stderr.read()
