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
    """A trial for each variant, in their order. One that fails has its reason, and the rest go on.

    A variant that is made from others' lists waits for their trials, which run even if nobody asked for them.
    """
    asked, trials = {variant.id for variant in variants}, dict[str, Trial]()
    waiting: dict[str, tuple[Variant, str]] = {}  # with each one's key

    def record(trial: Trial) -> None:
        trials[trial.variant.id] = trial
        if trial.variant.id in asked:
            on_trial(trial)

    def plan(variant: Variant) -> None:
        if variant.id in trials or variant.id in waiting:
            return
        key = trial_key(task, variant)
        if cached := store.reusable(TRIALS, key):
            record(Trial(variant, key, cached, reused=True))
        elif refusal := _refusal(task, variant, pool):
            record(Trial(variant, key, failure=refusal))
        else:
            waiting[variant.id] = variant, key
            for member in task.members_of(variant):
                plan(member)

    for variant in variants:
        plan(variant)
    while waiting:
        ready = [pair for pair in waiting.values() if all(member.id in trials for member in task.members_of(pair[0]))]
        runnable, lists = [], {}
        for variant, key in ready:
            del waiting[variant.id]
            members = [trials[member.id] for member in task.members_of(variant)]
            if failed := [member for member in members if member.failure]:
                record(Trial(variant, key, failure=f"{failed[0].variant.id} failed: {failed[0].failure}"))
                continue
            runnable.append((variant, key))
            for member in members:
                assert member.manifest
                lists[member.variant.id] = store.path(member.manifest.tables["recommendations"][0])
        _run_batches(task.with_lists(lists) if lists else task, runnable, store, pool, record)
    if isinstance(pool, LocalPool):
        pool.shed()
    return [trials[variant.id] for variant in variants]


def _run_batches(
    task: Task,
    keyed: Sequence[tuple[Variant, str]],
    store: Store,
    pool: LocalPool | DaskPool,
    record: Callable[[Trial], None],
) -> None:
    """Variants that share work go to one worker, in a row."""
    keys, batches = {variant.id: key for variant, key in keyed}, dict[Hashable, list[Variant]]()
    for variant, _ in keyed:
        batches.setdefault(variant.model().shares or variant.id, []).append(variant)

    def run_batch(batch: list[Variant]) -> None:
        with pool.lend(batch[0].model(), max(map(task.memory, batch))) as run:
            for variant in batch:
                if not pool.closed:
                    record(_save(store, keys[variant.id], variant, run(task, variant)))

    # The longest batches go first, so that single trials fill the gaps at the end.
    ordered = sorted(batches.values(), key=lambda batch: (batch[0].model().runtime, -len(batch)))
    with ThreadPoolExecutor(pool.workers) as threads:
        try:
            list(threads.map(run_batch, ordered))
        except BaseException:
            pool.close()
            raise
    if pool.closed:
        raise RuntimeError("the pool is closed")


def _refusal(task: Task, variant: Variant, pool: LocalPool | DaskPool) -> str | None:
    try:
        needed = task.memory(variant)
    except UserError as error:
        return str(error)
    model = variant.model()
    shortage, cure = pool.shortage(model, needed), f". Try {model.lighter_family}" if model.lighter_family else ""
    return shortage and f"needs about {needed / GB:,.1f} GB of memory, {shortage}{cure}"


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
