"""What the benchmarks share: timing a whole process, and peers in environments of their own."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("RECSYS_TEST_DATA", ROOT.parent / "shared" / "data"))
RECSYS = (sys.executable, "-m", "recsys_pipeline")
PEERS = {
    "rectools": ("torch==2.13.0", "rectools[torch]==0.19.*"),
    "irspack": ("irspack==0.5.*",),
    "cornac": ("cornac==3.0.*", "pandas"),
}


class Measured(NamedTuple):
    seconds: float
    peak_gb: float  # resident memory of the process and its children together, sampled every 0.1 s
    stdout: str
    cpu_seconds: float  # of them all, as last sampled


def measure(*command: object) -> Measured:
    """Run a command to its end. Its stderr passes through."""
    started, peak, cpu = time.perf_counter(), 0, {}
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        root = psutil.Process(process.pid)
        while True:
            try:
                stdout, _ = process.communicate(timeout=0.1)
                break
            except subprocess.TimeoutExpired:
                with suppress(psutil.NoSuchProcess):
                    family = [root, *root.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                    cpu |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    return Measured(time.perf_counter() - started, peak / 1e9, stdout, sum(cpu.values()))


def peer_python(peer: str) -> Path:
    """A peer's environment is made on first use, unless a variable such as IRSPACK_PYTHON names one."""
    if given := os.environ.get(f"{peer.upper()}_PYTHON"):
        return Path(given)
    folder = ROOT / f".venv-{peer}"
    if not (folder / ".installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for requirement in PEERS[peer]:
            subprocess.run([folder / "bin" / "pip", "install", "--quiet", requirement], check=True)
        (folder / ".installed").touch()
    return folder / "bin" / "python"


def rectools_python() -> Path:
    return peer_python("rectools")


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Markdown, as the docs have it, under a line that names the machine."""
    memory = psutil.virtual_memory().total / 2**30
    print(f"\n{len(psutil.Process().cpu_affinity())} cores, {memory:.0f} GiB, {platform.machine()}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |")
