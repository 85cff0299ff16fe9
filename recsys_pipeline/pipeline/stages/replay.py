"""The replay against the HTTP API."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.leaderboard import leaderboard
from recsys_pipeline.pipeline.results.lists import load_lists
from recsys_pipeline.pipeline.results.serving import replay, served
from recsys_pipeline.serving.replay import replay_fold
from recsys_pipeline.store.manifest import Check
from recsys_pipeline.study.serving import Serving

CHECKS = {
    "no_failures": "The share of failed requests is at most serving.max_failure_share.",
    "no_empty_lists": "The share of empty lists is at most serving.max_empty_share.",
    "fast_enough": "The 99th percentile of latency is at most serving.max_p99_ms.",
    "same_lists": "The server gives the batch run's lists, but for near ties that rounding decides.",
}
NEAR_TIES = 0.01


@stage(
    replay,
    "serving",
    inputs=[leaderboard],
    checks=CHECKS,
    only_warns=True,
    on_request=lambda study: study.serving is None,
)
def build_replay(context: Context, key: str) -> Output[NoFacts]:
    """Latency, failures and empty lists when the latest fold's queries, unknown ones too, go to a real server."""
    settings = context.study.serving or Serving()
    latest, variant = served(context)
    fold = load_fold(context, latest)
    if "catalogue" not in fold.queries:
        raise UserError("this study's only queries are a dense test's, whose lists the API does not make.")
    with _running_server(context, variant) as address:
        batch = load_lists(context, fold).read(variant, "logged")
        rows = replay_fold(
            address, fold, variant, batch, max(context.study.evaluation.all_k), settings, context.progress
        )
    limits = {
        "no_failures": ("failure_share", settings.max_failure_share),
        "no_empty_lists": ("empty_share", settings.max_empty_share),
        "fast_enough": ("p99_ms", settings.max_p99_ms),
        "same_lists": ("mismatch_share", NEAR_TIES),
    }
    output = Output[NoFacts]({"replay": rows})
    for name, (column, limit) in limits.items():
        value = float(rows[column][0])
        message = f"The replay's {column} is {value:.3g}; the limit is {limit:g}."
        # They only warn, so that the figures of a bad replay are kept.
        output.checks.append(Check(name=name, passed=value <= limit, blocking=False, message=message))
    return output


@contextmanager
def _running_server(context: Context, variant: str) -> Iterator[str]:
    """`recsys serve` on a free port of loopback. Yields its host and port."""
    command = [sys.executable, "-m", "recsys_pipeline", "serve", str(context.study_path)]
    command += ["--store", context.store_location, "--variant", variant, "--port", "0", "--until-eof"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            if not (line := server.stdout.readline()):
                raise UserError(f"the server for {variant} did not start. Its message is above.")
            yield line.strip().removeprefix("http://")
        finally:
            server.terminate()
