import shutil
from pathlib import Path

import pytest

EXPORTS = Path(__file__).parent / "exports"


@pytest.fixture
def case(tmp_path, monkeypatch):
    def enter(name):
        shutil.copytree(EXPORTS / name, tmp_path / name)
        monkeypatch.chdir(tmp_path / name)

    return enter
