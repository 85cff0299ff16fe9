"""The demo: a simulated shop's files and the study that reads them."""

import shutil
from importlib.resources import files
from pathlib import Path

from recsys_pipeline.hashing.code import source_version
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.simulation.files import write_shop
from recsys_pipeline.simulation.shop import Shop, ShopSettings
from recsys_pipeline.store.store import Store

DEMO_STORE = Path(".recsys/demo")
# Most of a shop's customers stay away in any one week, so only a few in a hundred buy during a test.
USERS, SESSIONS_PER_WEEK = 40_000, 0.06


def demo_shop(scale: float = 1.0) -> Shop:
    items = round(ShopSettings().items * scale**0.5)
    return Shop(ShopSettings(users=round(USERS * scale), items=items, sessions_per_week=SESSIONS_PER_WEEK))


def write_demo(store: Path, scale: float = 1.0) -> Path:
    """Write the shop into the store unless it is there, and return its study. An edited study is kept."""
    Store(store).create()
    folder = store / "simulated-shop"
    study, stamp, version = folder / "demo.toml", folder / ".version", fingerprint(scale, source_version(__name__))
    if not stamp.exists() or stamp.read_text() != version:
        for name in ("events", "exposures"):  # their last weeks were another shop's experiment
            shutil.rmtree(folder / name, ignore_errors=True)
        write_shop(demo_shop(scale), folder)
        stamp.write_text(version)
    if not study.exists():
        study.write_text(files(__package__).joinpath("demo.toml").read_text())
    return study
