"""Running the product on the folder of exports/ that the fixture `case` has entered."""

from pathlib import Path

from typer.testing import CliRunner

from recsys_pipeline.cli.main import app
from recsys_pipeline_tests.support import build, select


def read(until="raw_events", **keys):
    """The case's study, with further keys for some of its sections."""
    text = Path("study.toml").read_text()
    for section, lines in keys.items():
        text = text.replace(f"[{section}]\n", f"[{section}]\n{lines}\n")
    Path("edited.toml").write_text(text)
    return build(Path("edited.toml"), until=until)


def command(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def init(*arguments, until="raw_events"):
    Path("study.toml").unlink(missing_ok=True)
    said = command("init", *arguments).stderr
    return read(until), said


def counts(project, source="log"):
    return select(project, f"SELECT sum(read), sum(rejected), sum(left_out) FROM row_counts WHERE source = '{source}'")[
        0
    ]
