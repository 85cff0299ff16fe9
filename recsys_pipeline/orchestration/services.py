"""What `recsys ui` runs: `dagster dev`, and from there Dagster's daemon, which then keeps no backfill waiting."""

import sys

from recsys_pipeline.orchestration import internals

if __name__ == "__main__":
    if sys.argv[1] == "dev":
        internals.dev_with_daemon(__spec__.name)()
    else:
        internals.prompt_daemon()()
