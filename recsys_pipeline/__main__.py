"""`python -m recsys_pipeline` is the `recsys` command."""

from recsys_pipeline.cli.main import main

if __name__ == "__main__":
    main()
