"""`nextbar forecast`, `backtest` and `demo`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextbar.cli.console import messages, progress_bars, results
from nextbar.cli.flags import AsJson, Config, Folder, Sources, with_flags
from nextbar.data.options import ReadOptions
from nextbar.report.text import plain
from nextbar.settings import Settings

if TYPE_CHECKING:
    from nextbar import Backtest, Forecast


@with_flags(Settings=Settings, Reading=ReadOptions)
def forecast(
    sources: Sources, out: Folder = None, as_json: AsJson = False, config: Config = None, **options: Any
) -> None:
    """Backtest, fit, forecast and report."""
    _forecast(sources, out, as_json, config, options)


@with_flags(Settings=Settings)
def demo(out: Folder = None, as_json: AsJson = False, config: Config = None, **options: Any) -> None:
    """Forecast the S&P 500 from the 1999 to 2018 prices that the arch package ships."""
    from arch.data import sp500

    _forecast(sp500.load().assign(Symbol="S&P 500"), out, as_json, config, options)


@with_flags(Settings=Settings, Reading=ReadOptions)
def backtest(
    sources: Sources, out: Folder = None, as_json: AsJson = False, config: Config = None, **options: Any
) -> None:
    """Forecast from every past bar, and score that against the baselines."""
    import nextbar

    with progress_bars():
        result = nextbar.backtest(sources, config=config, **options)
    _deliver(None, result, out, as_json)


def _forecast(
    prices: Any, out: Path | None, as_json: bool, config: Path | None, options: dict[str, Any]
) -> None:
    from nextbar import Forecaster
    from nextbar.api.job import separate

    reading, settings = separate(options)
    with progress_bars():
        result = Forecaster(config=config, **settings).fit(prices, **reading).predict()
    _deliver(result, result.evidence, out, as_json)


def _deliver(ahead: "Forecast | None", evidence: "Backtest", out: Path | None, as_json: bool) -> None:
    from nextbar.report.terminal import forecast_lines, score_lines, verdict_lines

    if out:
        with progress_bars():
            (ahead or evidence).save(out)
    if as_json:
        tables = {"scores": evidence.scores} | ({"forecast": ahead.table} if ahead else {})
        rows = {
            name: json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))
            for name, table in tables.items()
        }
        print(json.dumps(evidence.summary | rows, indent=2))
    else:
        if ahead:
            results.print(forecast_lines(ahead.table, evidence.job.plan.steps))
        results.print(score_lines(evidence.overall), verdict_lines(evidence.verdict))
    if out:
        messages.print(plain(f"Wrote {out / 'report.html'} and the tables beside it."), soft_wrap=True)
