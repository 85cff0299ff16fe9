"""Freeing what a study no longer refers to."""

import shutil

from recsys_pipeline.pipeline.parsing import PARSED
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.sweep.trials import TRIALS

CACHES = (TRIALS, PARSED)


def clean_store(project: Project, history: bool, dry_run: bool) -> tuple[int, int]:
    """The number of files freed, and their bytes. Earlier folds go only with `history`, and seals never do."""
    store = project.store
    with project.locked():
        results = project.manifests(history=not history)
        kept = set(results)
        for manifest in results.values():
            kept |= {(cache, key) for cache, keys in manifest.cached_work.items() for key in keys}
        needed = set()
        for asset in store.assets():
            is_record = asset.startswith("_") and asset not in CACHES
            for key in store.keys(asset):
                if is_record or (asset, key) in kept:
                    stored = store.manifest(asset, key)
                    needed |= {file.name for file in stored.files} if stored else set()
                elif not dry_run:
                    store.revoke(asset, key)
        unneeded = {name: size for name, size in store.stored_files().items() if name not in needed}
        if not dry_run:
            for name in unneeded:
                store.remove(store.root / name)
            for folder in (store.root / "scratch", *store.root.glob(".new-*")):
                shutil.rmtree(folder, ignore_errors=True)
    return len(unneeded), sum(unneeded.values())
