import os
import signal
import socket

import pytest

from recsys_pipeline.cli.ui import ui
from recsys_pipeline.errors import UserError
from recsys_pipeline_tests.support import free_port, models, planted_log, write_study


def test_the_ui_can_be_stopped_when_a_script_starts_it_in_the_background(tmp_path, monkeypatch):
    inherited = []
    monkeypatch.setattr(os, "execve", lambda *_: inherited.append(signal.getsignal(signal.SIGINT)))
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        ui(write_study(tmp_path, planted_log(), rest=models("popular")), port=free_port())
    finally:
        signal.signal(signal.SIGINT, before)
    assert inherited == [signal.SIG_DFL]


def test_a_busy_port_is_refused_before_anything_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "execve", lambda *_: pytest.fail("Dagster was started"))
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(UserError, match=r"in use.*--port"):
        ui(write_study(tmp_path, planted_log()), port=other.getsockname()[1])
