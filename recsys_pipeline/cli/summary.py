"""What a run prints when it ends."""

import shlex
import tomllib
from collections.abc import Sequence
from pathlib import Path

from recsys_pipeline.cli.output import err, out
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.experiments import every_variant
from recsys_pipeline.pipeline.results.trials import failed_variants, trial_counts
from recsys_pipeline.pipeline.results.verdict import decisions, verdict
from recsys_pipeline.store.tables import read_table
from recsys_pipeline.sweep.variants import variants_table
from recsys_pipeline.verdict.decision import Decision
from recsys_pipeline.verdict.wording.labels import Labels


def _print_row_counts(project: Project) -> None:
    paths = [project.store.path(file) for file in project.table_files().get("row_counts", [])]
    if paths:
        totals = read_table(paths).to_pandas().groupby("source")[["read", "rejected", "left_out"]].sum()
        for source, read, rejected, left_out in totals.itertuples():
            err.print(
                f"Rows of the {source}: {read:,} read, {rejected:,} rejected, {left_out:,} left out by the study."
            )


def decision_summary(project: Project) -> dict[str, object]:
    """For `--json`. Where a run has failed before its verdict, the values are null."""
    context = Context(project)
    stored, failed = context.find(verdict), {"failed_variants": failed_variants(context)}
    if not (stored and stored.facts.decision):
        return dict.fromkeys(["decision", "baseline", "leader", "lift"]) | {"shortlist": []} | failed
    return stored.facts.decision.summary() | {"shortlist": stored.facts.shortlist} | failed


def advice_so_far(project: Project) -> list[str]:
    """The decision, any online results and the plan, without the statistics."""
    context = Context(project)
    rows, labels = context.read(verdict).table("verdict").to_pylist(), _labels(context)
    said = [row["sentence"] for row in rows if row["topic"] in ("choice", "lift", "online", "plan", "visitors")]
    return [*map(labels.short, said), *(row["sentence"] for row in rows if row["topic"] == "block")]


def _labels(context: Context) -> Labels:
    return Labels(variants_table(every_variant(context)).to_pylist())


def print_summary(project: Project, report: Path | None) -> None:
    """At most ten lines, and then any block to paste. The rest is in the report and in the table `verdict`."""
    _print_row_counts(project)
    err.print("{fitted:,} fitted, {reused:,} reused, {failed:,} failed.".format(**trial_counts(project)))
    err.print(f"Open the Dagster UI: {_command(project, 'ui')}\n")
    context = Context(project)
    if not (decided := context.find(verdict)) or not (brief := decided.facts.brief):
        return
    rows, decision = decided.table("verdict").to_pylist(), decided.facts.decision
    assert decision
    blocks = [row["sentence"] for row in rows if row["topic"] == "block" and decision.decision == "test"]
    lines = [f"{heading}: {text}" for heading, text in brief.lines()]
    if (changes := context.find(decisions)) and changes.facts.sentence:
        lines.append(f"Since last time: {changes.facts.sentence}")
    labels = _labels(context)
    out.print(labels.short(brief.action), style="bold", soft_wrap=True)
    out.print("\n".join(map(labels.short, lines)), soft_wrap=True)
    step = f"{labels.short(brief.step)} {_next_command(project, decision, blocks)}"  # a command needs the id
    out.print(f"Next: {step.strip()}", soft_wrap=True)
    if legend := labels.legend(" ".join([brief.action, *lines])):
        out.print(f"Ids: {legend}", style="dim", soft_wrap=True)
    if report:
        out.print(f"Report: {report}", soft_wrap=True)
    for block in blocks:
        out.print(f"\n{block}", soft_wrap=True)


def _next_command(project: Project, decision: Decision, blocks: Sequence[str]) -> str:
    export = _command(project, "export", "--output", "lists.parquet")
    if blocks:
        name = tomllib.loads(blocks[0])["experiments"][0]["name"]
        return f"Paste the block below into the study, with your dates, and run: {export} --experiment {name}"
    if decision.reason == "planned":
        return f"Run: {export} --experiment {shlex.quote(str(decision.experiment))}"
    if decision.decision == "test" and decision.reason != "running":
        return f"For the lists to test, run: {export}"
    if decision.decision == "ship":
        return f"For its lists, run: {export} --variant {shlex.quote(decision.leader)}"
    if decision.reason == "running":
        return f"When the log has more days, run: {_command(project, 'run')}"
    return f"For the details, run: {_command(project, 'query', 'SELECT sentence FROM verdict')}"


def _command(project: Project, name: str, *arguments: str) -> str:
    return shlex.join(["recsys", name, str(project.study_path), *arguments, "--store", project.store.location])
