telemetry:
  enabled: false

# Otherwise the UI opens with a sign-up form for Dagster's newsletter.
nux:
  enabled: false

# Capturing output would start helper processes for every run, and take the terminal from the progress bars.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# One run at a time, because a sweep already uses every core.
concurrency:
  runs:
    max_concurrent_runs: 1

# How often the queue is looked at. Dagster's 5 seconds are as long as a small study takes.
run_queue:
  dequeue_interval_seconds: 2
