"""Write a result's files, then print it for a person or as JSON."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextbar.cli.console import messages, progress_bars, results
from nextbar.report.terminal.text import plain
from nextbar.settings import Questions, Settings

if TYPE_CHECKING:
    import pandas as pd

    from nextbar import Backtest, Forecast


def check_out(out: Path | None, names: Iterable[str], *sources: Any) -> None:
    """Refuse a folder in which these files cannot be written before the work, rather than after it."""
    from nextbar.data.parse.sources import input_files
    from nextbar.support.writing import check_folder

    if out:
        check_folder(out, names, input_files(*sources))


def forecast_files(settings: Settings, questions: Questions) -> list[str]:
    tables = ["forecast", "risk", "phases", *_targets(settings), *(["scenario"] if questions.what_if else [])]
    return [*(f"{name}.csv" for name in tables), "summary.json", "report.html"]


def backtest_files(settings: Settings) -> list[str]:
    targets = [f"{name}_backtest.parquet" for name in _targets(settings)]
    scores = ["scores.csv", "phase_scores.csv", *(["target_scores.csv"] if targets else [])]
    return ["backtest.parquet", *targets, *scores, "summary.json", "report.html"]


def _targets(settings: Settings) -> list[str]:
    return [name for name in settings.target if name != "close"]


def deliver_forecast(ahead: "Forecast", questions: Questions, out: Path | None, as_json: bool) -> None:
    from nextbar.report.terminal.answers import phase_lines, risk_lines, scenario_lines
    from nextbar.report.terminal.other_targets import target_lines
    from nextbar.report.terminal.results import forecast_lines

    answers = {"risk": ahead.risk(questions.above), "phases": ahead.phases}
    if questions.what_if:
        answers["scenario"] = ahead.what_if(*questions.what_if)
    if out:
        with progress_bars():
            ahead.save(out, **answers)
    if not as_json:
        steps = ahead.model.live.blender.steps
        results.print(forecast_lines(ahead.table, steps), target_lines(ahead.targets))
        results.print(risk_lines(answers["risk"], steps), phase_lines(ahead.phases))
        if questions.what_if:
            results.print(
                scenario_lines(ahead.table, answers["scenario"], answers["scenario"].attrs["changes"], steps)
            )
    scores = {"scores": ahead.evidence.scores} if ahead.evidence and as_json else {}
    show_evidence(ahead.summary, as_json, forecast=ahead.table, **ahead.targets, **answers, **scores)
    _say_where(out)


def deliver_backtest(result: "Backtest", out: Path | None, as_json: bool) -> None:
    if out:
        with progress_bars():
            result.save(out)
    show_evidence(result.summary, as_json, **({"scores": result.scores} if as_json else {}))
    _say_where(out)


def show_evidence(summary: dict[str, Any], as_json: bool, **tables: "pd.DataFrame") -> None:
    """From a summary, which is all that a saved model keeps. The tables join it only in JSON."""
    from nextbar.api.reporting import verdict_in
    from nextbar.report.terminal.other_targets import target_score_lines
    from nextbar.report.terminal.results import score_lines, verdict_lines
    from nextbar.support.serialise import from_records, records

    if as_json:
        print(json.dumps(summary | {name: records(table) for name, table in tables.items()}, indent=2))
        return
    overall = from_records(summary["overall"])
    results.print(
        score_lines(overall), target_score_lines(summary["targets"]), verdict_lines(verdict_in(summary))
    )


def _say_where(out: Path | None) -> None:
    if out:
        messages.print(plain(f"Wrote {out / 'report.html'} and the tables beside it."), soft_wrap=True)
