"""`nextbar score` and `nextbar trade`."""

import itertools
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from nextbar.cli.console import messages, progress_bars, results
from nextbar.cli.flags import AsJson, Sources, with_flags
from nextbar.cli.results import check_out
from nextbar.data.read_options import ReadOptions
from nextbar.report.terminal.text import plain
from nextbar.tools.tool_options import FileOptions, TradeOptions

File = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="Forecasts: one or more files, or the folder that nextbar wrote."),
]
Folder = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Write the tables here.")]


@with_flags(FileOptions, ReadOptions)
def score(file: File, sources: Sources, out: Folder = None, as_json: AsJson = False, **options: Any) -> None:
    """Judge anyone's forecasts, beside the baselines."""
    import nextbar
    from nextbar.report.terminal.outcomes import outcome_lines
    from nextbar.report.terminal.results import score_lines, verdict_lines
    from nextbar.support.phrases import count
    from nextbar.support.serialise import records

    check_out(out, ["scorecard.csv", "outcomes.csv", "scorecard.json"], file, sources)
    with progress_bars():
        card = nextbar.score(*_divide(file, sources), **options)
    _save(card, out)
    if as_json:
        print(json.dumps(card.summary | {"scores": records(card.scores)}, indent=2))
        return
    for number, (model, verdict) in enumerate(card.verdicts.items()):
        if verdict.enough_data:
            table = score_lines(card.overall[card.overall["judged"] == model], model)
        else:
            table = outcome_lines(card.outcomes[card.outcomes["judged"] == model])
        results.print(*[""][:number], table, verdict_lines(verdict))
    if card.pending:
        results.print(plain(f"Still to come, after the prices end: {count(card.pending, 'outcome')}."))


@with_flags(TradeOptions, FileOptions, ReadOptions)
def trade(file: File, sources: Sources, out: Folder = None, as_json: AsJson = False, **options: Any) -> None:
    """Trade on past forecasts, with costs, beside buy-and-hold."""
    import nextbar
    from nextbar.report.terminal.outcomes import trade_lines

    check_out(out, ["equity.csv", "positions.csv", "trade.json"], file, sources)
    result = nextbar.trade(*_divide(file, sources), **options)
    _save(result, out)
    if as_json:
        print(json.dumps(result.summary, indent=2))
    else:
        results.print(trade_lines(result.performance, result.equity["time"], result.settings, result.verdict))


def _divide(file: Path, sources: list[Path]) -> tuple[list[Path], list[Path]]:
    """A shell's wildcard may put more files of forecasts before the prices."""
    from nextbar.tools.score.forecast_files import holds_forecasts

    more = list(itertools.takewhile(holds_forecasts, sources[:-1]))
    return [file, *more], sources[len(more) :]


def _save(result: Any, out: Path | None) -> None:
    if out:
        result.save(out)
        messages.print(plain(f"Wrote the tables to {out}."), soft_wrap=True)
