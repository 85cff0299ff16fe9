"""Running a task for many variants. Each trial is cached as soon as it ends."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.store.code import source_version
from recsys_pipeline.store.fingerprint import fingerprint
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.store.store import Store
from recsys_pipeline.sweep.cluster import DaskPool
from recsys_pipeline.sweep.pool import GB, LocalPool
from recsys_pipeline.sweep.tasks import Task
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.sweep.worker import Outcome, run_trial

TRIALS = "_trials"


@dataclass(frozen=True)
class Trial:
    variant: Variant
    key: str
    manifest: Manifest | None = None
    failure: str | None = None
    reused: bool = False


def trial_key(task: Task, variant: Variant) -> str:
    code = source_version(type(task).__module__, run_trial.__module__)
    return fingerprint(task.key, code, variant, variant.model().version)


def run_trials(
    task: Task, variants: Sequence[Variant], store: Store, pool: LocalPool | DaskPool, on_trial: Callable[[Trial], None]
) -> list[Trial]:
    """A trial for each variant, in their order. One that fails has its reason, and the rest go on."""
    trials: dict[str, Trial] = {}
    batches: dict[Hashable, list[Variant]] = {}

    def record(trial: Trial) -> None:
        trials[trial.variant.id] = trial
        on_trial(trial)

    def run_batch(batch: list[Variant]) -> None:
        model = batch[0].model()
        with pool.lend(model, max(map(task.memory, batch))) as run:
            for variant in batch:
                if not pool.closed:
                    record(_save(store, trial_key(task, variant), variant, run(task, variant)))

    for variant in variants:
        key = trial_key(task, variant)
        if cached := store.reusable(TRIALS, key):
            record(Trial(variant, key, cached, reused=True))
        elif refusal := _refusal(task, variant, pool):
            record(Trial(variant, key, failure=refusal))
        else:
            batches.setdefault(variant.model().shares or variant.id, []).append(variant)

    # The longest batches go first, so that single trials fill the gaps at the end.
    ordered = sorted(batches.values(), key=lambda batch: (batch[0].model().runtime, -len(batch)))
    with ThreadPoolExecutor(pool.workers) as threads:
        try:
            list(threads.map(run_batch, ordered))
        except BaseException:
            pool.close()
            raise
    return [trials[variant.id] for variant in variants]


def _refusal(task: Task, variant: Variant, pool: LocalPool | DaskPool) -> str | None:
    try:
        needed = task.memory(variant)
    except UserError as error:
        return str(error)
    shortage = pool.shortage(variant.model(), needed)
    return shortage and f"needs about {needed / GB:,.1f} GB of memory, {shortage}"


def _save(store: Store, key: str, variant: Variant, outcome: Outcome) -> Trial:
    if outcome.failure:
        return Trial(variant, key, failure=outcome.failure)
    manifest = Manifest(fingerprint=key, details=outcome.details, notes={"seconds": outcome.seconds})
    for name, (content, rows) in outcome.tables.items():
        manifest.add(name, store.write_bytes(name, content, ".parquet", rows))
    if outcome.state:
        manifest.blobs["state"] = store.write_bytes("models", outcome.state, ".safetensors")
    store.publish(TRIALS, key, manifest)
    return Trial(variant, key, manifest)


def trials_table(fold: str, trials: Sequence[Trial]) -> pa.Table:
    rows = [
        {"fold": fold, "variant": t.variant.id, "status": "failed" if t.failure else "fitted", "reason": t.failure}
        for t in trials
    ]
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(["fold", "variant", "status", "reason"], pa.string())))
