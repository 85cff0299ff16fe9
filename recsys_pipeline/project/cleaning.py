"""Freeing what a study no longer refers to."""

import shutil

from recsys_pipeline.project.parsing import PARSED
from recsys_pipeline.project.project import Project
from recsys_pipeline.sweep.trials import TRIALS


def clean_store(project: Project, history: bool, dry_run: bool) -> tuple[int, int]:
    """The number of files freed, and their bytes. Earlier folds go only with `history`, and seals never do."""
    store = project.store
    with project.locked():
        kept = project.manifests(history=not history)
        cached = {
            TRIALS: {
                key
                for own in kept.values()
                for key in [*own.details.get("trials", {}).values(), *own.details.get("used", [])]
            },
            PARSED: {key for own in kept.values() for key in own.notes.get("_parsed", [])},
        }
        needed = set()
        for asset, key in [(name, own) for name in store.assets() for own in store.keys(name)]:
            if key in cached.get(asset, [key]) if asset.startswith("_") else (asset, key) in kept:
                needed |= {file.name for own in [store.manifest(asset, key)] if own for file in own.files}
            elif not dry_run:
                store.revoke(asset, key)
        unneeded = {name: size for name, size in store.stored_files().items() if name not in needed}
        if not dry_run:
            for name in unneeded:
                store.remove(store.root / name)
            for folder in (store.root / "scratch", *store.root.glob(".new-*")):
                shutil.rmtree(folder, ignore_errors=True)
    return len(unneeded), sum(unneeded.values())
