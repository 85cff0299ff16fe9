"""The demo: a simulated shop's files and the study that reads them."""

from importlib.resources import files
from pathlib import Path

from recsys_pipeline.simulation.files import write_shop
from recsys_pipeline.simulation.shop import Shop, ShopSettings
from recsys_pipeline.store.fingerprint import code_version, fingerprint
from recsys_pipeline.store.store import Store

DEMO_STORE = Path(".recsys/demo")
ONLINE = "online.csv"


def demo_shop(scale: float = 1.0) -> Shop:
    usual = ShopSettings()
    return Shop(ShopSettings(users=round(usual.users * scale), items=round(usual.items * scale**0.5)))


def write_demo(store: Path, scale: float = 1.0) -> Path:
    """Write the shop into the store unless it is there, and return its study. An edited study is kept."""
    Store(store).create()
    folder = store / "simulated-shop"
    study, stamp, version = folder / "demo.toml", folder / ".version", fingerprint(scale, code_version("simulation"))
    if not stamp.exists() or stamp.read_text() != version:
        write_shop(demo_shop(scale), folder)
        (folder / ONLINE).unlink(missing_ok=True)  # it was another shop's
        stamp.write_text(version)
    if not study.exists():
        study.write_text(files(__package__).joinpath("demo.toml").read_text())
    return study
