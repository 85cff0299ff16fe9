import os
import signal

from recsys_pipeline.cli.ui import ui
from recsys_pipeline_tests.support import models, planted_log, write_study


def test_the_ui_can_be_stopped_when_a_script_starts_it_in_the_background(tmp_path, monkeypatch):
    inherited = []
    monkeypatch.setattr(os, "execve", lambda *_: inherited.append(signal.getsignal(signal.SIGINT)))
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        ui(write_study(tmp_path, planted_log(), rest=models("popular")))
    finally:
        signal.signal(signal.SIGINT, before)
    assert inherited == [signal.SIG_DFL]
